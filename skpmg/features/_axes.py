"""Principal components, without the checks and the start-up time of scikit-learn's ``PCA``."""

import numpy as np
from scipy.linalg import eigh


def principal_axes(samples: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean of some rows, and the axes and variances of their leading components.

    The axes are columns, and the largest variance comes first.
    """
    mean = samples.mean(axis=0)
    centred = samples - mean
    # The smaller of the two Gram matrices has the same leading components.
    is_wide = most < len(samples) < samples.shape[1]
    gram = centred @ centred.T if is_wide else centred.T @ centred
    leading = max(0, len(gram) - most), len(gram) - 1
    variances, axes = eigh(gram / len(samples), subset_by_index=leading)
    if is_wide:
        axes = centred.T @ axes
        axes /= np.maximum(np.linalg.norm(axes, axis=0), 1e-6)
    return mean, np.ascontiguousarray(axes[:, ::-1]), variances[::-1].clip(0)
