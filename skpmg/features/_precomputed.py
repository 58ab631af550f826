"""Feature maps that the user has computed already."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skpmg.inputs import ImageFormat, Picture, check_images, describe


class PrecomputedFeatures(BaseEstimator):
    """Look up the feature map of each image, by the image's content.

    Parameters
    ----------
    images : sequence of images
        Every image that will be fitted or labelled, in any order. They are read as 8-bit pictures
        are, so scale other data to uint8 first.
    maps : sequence of ndarray of shape (h, w, c)
        One for each image, covering all of it at any resolution.

    Examples
    --------
    >>> image = np.zeros((32, 32, 3), np.uint8)
    >>> features = PrecomputedFeatures([image], [np.ones((4, 4, 20))]).fit()
    >>> features.transform([image])[0].shape
    (4, 4, 20)
    """

    def __init__(self, images: Any, maps: Any) -> None:
        self.images = images
        self.maps = maps

    def __sklearn_clone__(self) -> "PrecomputedFeatures":
        return type(self)(self.images, self.maps)  # the default would copy every array

    def fit(self, X: Any = None, y: Any = None) -> "PrecomputedFeatures":
        """Index the images given to the constructor."""
        images = check_images(self.images)
        if len(images) != len(self.maps):
            raise ValueError(f"There are {len(images)} images but {len(self.maps)} feature maps.")
        image_format = ImageFormat.from_images(images)
        # `transform` is shown no map of valid pixels, so the key leaves it out.
        self.positions_ = {
            Picture(image_format.convert(image, describe(image, index)).pixels).id: index
            for index, image in enumerate(images)
        }
        return self

    def transform(self, X: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the map of each uint8 image."""
        check_is_fitted(self, "positions_")
        ids = [Picture(np.atleast_3d(image)).id for image in X]
        if not self.positions_.keys() >= set(ids):
            raise ValueError(
                "An image is not among those given to PrecomputedFeatures, as the estimator reads "
                "it. List the images to label there too. Convert 16-bit or float measurements to "
                "uint8 first, for both. And let nothing resize them: leave the graph's scale and "
                "max_size unset, and give the latent CRF scale=1."
            )
        return [np.asarray(self.maps[self.positions_[key]]) for key in ids]
