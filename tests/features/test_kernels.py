import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2lab

from skpmg._maps import resize_map, shrink_labels, upsample_labels, upsampled_best
from skpmg._tiles import blend_tiles, cut_into_tiles
from skpmg.features import _filters, _words, lab_edge_row
from skpmg.features._pooling import colour_steps, pool_within_edges

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(256, size=(12, 14, 3), dtype=np.uint8)
VALUES = RANDOM.normal(size=(6, 7, 5)).astype(np.float32)


def test_the_papers_channels():
    features = lab_edge_row(IMAGE).astype(float)
    assert np.allclose(features[..., :3], rgb2lab(IMAGE) * [2.55, 1, 1] + [0, 128, 128], atol=2.5)
    grey = np.rint(IMAGE @ [0.299, 0.587, 0.114])
    edges = np.hypot(*(ndimage.sobel(grey, axis, mode="mirror") for axis in (0, 1)))
    assert np.allclose(features[..., 3], 255 * edges / edges.max(), atol=2)
    assert np.array_equal(features[:, 0, 4], 255 * np.arange(12) // 12)


def test_pooling_is_a_weighted_mean_along_paths():
    down, across = steps = colour_steps(VALUES[..., :3])
    assert down[2, 3] == pytest.approx(np.linalg.norm(VALUES[2, 3, :3] - VALUES[1, 3, :3]))
    pooled = pool_within_edges(VALUES, steps, 3, 4)
    for r, c in np.ndindex(6, 7):
        weights = np.zeros((6, 7))
        for y, x in np.ndindex(6, 7):
            change = (
                across[y, min(x, c) + 1 : max(x, c) + 1].sum()
                + down[min(y, r) + 1 : max(y, r) + 1, c].sum()
            )
            weights[y, x] = np.exp(-(abs(y - r) + abs(x - c)) / 3 - change / 4)
        assert np.allclose(
            pooled[r, c], np.tensordot(weights, VALUES, 2) / weights.sum(), atol=1e-5
        )


def test_orientations_add_up_to_the_gradient():
    grey = np.ascontiguousarray(VALUES[..., 0])
    energies, angles = (
        _filters.orientation_cells(grey, grey.shape)[1:-1, 1:-1],
        np.arange(8) * np.pi / 4,
    )
    down, across = (2 * part[1:-1, 1:-1] for part in np.gradient(grey))
    assert (np.count_nonzero(energies, axis=2) <= 2).all()
    assert np.allclose(energies @ np.cos(angles), across, atol=1e-5)
    assert np.allclose(energies @ np.sin(angles), down, atol=1e-5)


def test_derivatives_of_a_quadratic():
    y, x = np.mgrid[-1:2, -1:2]
    out = np.empty((1, 1, 4), np.float32)
    _filters._derivatives(
        (5 + 3 * x + 4 * y + x * x - 2 * y * y + x * y).astype(np.float32), np.float32(1), out
    )
    curvatures = 8 * np.linalg.eigvalsh([[2, 1], [1, -4]])[::-1]
    assert np.allclose(out[0, 0], [5, 10**0.5, *(curvatures / np.sqrt(1 + abs(curvatures)))])


def test_descriptors_are_normalised_neighbourhoods():
    bands = _filters.to_bands(IMAGE)
    cells = _filters.orientation_cells(np.ascontiguousarray(bands[..., 0]), (6, 7))
    gradients, _, texture, patches, _ = _words.describe_cells(bands, [cells, cells], 2)
    window = _words.blur(cells, 0.5)[1:5, 2:6].ravel()
    assert np.allclose(gradients[3, 4], np.sqrt(window / (window.sum() + 0.3)), atol=1e-5)
    for found, window, share, floor in (
        (texture[4, 6], bands[2:7, 4:9, :1], 1, 0.02),
        (patches[2, 3], bands[2:7, 4:9], 0.9, 0.1),
    ):
        centred = (window - share * window.mean(axis=(0, 1))).ravel()
        assert np.allclose(found, centred / np.sqrt(centred @ centred + floor), atol=1e-5)


def test_words_are_the_nearest_centres_and_are_counted():
    samples = np.random.default_rng(1).normal(size=(800, 5)).astype(np.float32)
    book = _words.Codebook.fit(samples, _words.Kind(6, 0.25), np.random.default_rng(0))
    words, points = book.name(VALUES[:, :6])
    distances = np.linalg.norm(points[:, :, None] - book.centres[:-1].T, axis=3)
    assert np.array_equal(words, distances.argmin(axis=2))
    counts = _words.histograms([words, words], [6, 6], (3, 3))
    assert np.allclose(
        counts[1, 2], np.tile(np.bincount(words[2:4, 4:].ravel(), minlength=6) / 4, 2)
    )


def test_upsampling_without_the_large_map():
    large = resize_map(VALUES, (20, 17))
    labels, best = upsampled_best(VALUES, (20, 17))
    assert np.array_equal(labels, large.argmax(axis=2))
    assert np.allclose(best, large.max(axis=2), atol=1e-5)
    shares = resize_map(np.eye(5, dtype=np.float32)[labels], (47, 41))
    chosen = np.take_along_axis(shares, upsample_labels(labels, (47, 41))[..., None], 2)[..., 0]
    assert np.allclose(chosen, shares.max(axis=2), atol=1e-5)


def test_shrinking_keeps_a_thin_stroke():
    labels = np.full((40, 40), -1, np.int16)
    labels[8, 4:20] = 2
    assert np.argwhere(shrink_labels(labels, (10, 10)) == 2).tolist() == [
        [2, c] for c in range(1, 5)
    ]


def test_tiles_join_into_the_whole():
    whole = np.random.default_rng(0).dirichlet(np.ones(3), (50, 70)).astype(np.float32)
    windows = cut_into_tiles(whole.shape, 20, 0.3)
    assert len(windows) > 6
    assert np.allclose(
        blend_tiles((w, whole[w.slices(whole.shape)]) for w in windows), whole, atol=1e-5
    )


@pytest.mark.parametrize("depth", [5, 131])
@pytest.mark.parametrize(
    ("old", "new"),
    [((12, 9), (4, 3)), ((5, 7), (11, 30)), ((9, 4), (3, 8)), ((1, 1), (3, 2)), ((6, 1), (1, 1))],
)
def test_deep_maps_are_resized_as_each_channel_would_be(depth, old, new):
    values = np.random.default_rng(0).random((*old, depth), np.float32)
    expected = np.dstack([resize_map(values[..., [band]], new) for band in range(depth)])
    np.testing.assert_allclose(resize_map(values, new), expected, atol=1e-6)


def test_deep_bytes_and_floats_shrink_alike_by_a_fraction():
    values = np.random.default_rng(0).integers(256, size=(23, 31, 6), dtype=np.uint8)
    floats = resize_map(values.astype(np.float32), (7, 12))
    np.testing.assert_allclose(resize_map(values, (7, 12)), floats, atol=1.5)
