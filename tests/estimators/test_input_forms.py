"""Each form of image or mask gives the clean form's result, or an error that says what to do."""

import numpy as np
import pytest
from PIL import Image

from skpmg import iter_predict, predict_to_folder
from skpmg.datasets import load_folder, read_label_map
from tests.estimators.kit import (
    NEW,
    TRAIN,
    X,
    Y,
    accuracy,
    graph,
    latent,
    outputs,
    piped,
    piped_latent,
    piped_votes,
    same,
    stacked,
    votes,
    write_files,
)

COLOURS = np.array(
    [[0, 0, 0], [0, 99, 0], [9, 0, 200], [90, 90, 0], [200, 0, 0], [250, 9, 9]], "u1"
)
PALETTE = {tuple(colour): label for label, colour in enumerate(COLOURS.tolist())}


def indexed(mask):
    image = Image.fromarray(mask)
    image.putpalette(COLOURS.ravel().tolist())
    return image


def with_alpha(image, alpha=255):
    return np.dstack([image, np.broadcast_to(alpha, image.shape[:2]).astype(np.uint8)])


IMAGE_FORMS = {
    "float 0-1": lambda a: a / 255,
    "float 0-255": lambda a: a.astype(np.float32),
    "int64": lambda a: a.astype(np.int64),
    "16 bits": lambda a: a * np.uint16(257),
    "12 bits": lambda a: a * np.uint16(16),
    "RGBA": with_alpha,
    "PIL": Image.fromarray,
    "CMYK": lambda a: Image.fromarray(a).convert("CMYK"),
    "Fortran order": np.asfortranarray,
    "negative strides": lambda a: a[::-1].copy()[::-1],
}
MASK_FORMS = {
    "floats": lambda m: m.astype(float),
    "(H, W, 1)": lambda m: m[..., None],
    "grey as RGB": lambda m: np.dstack([m] * 3),
    "16 bits, big-endian": lambda m: m.astype(">u2"),
    "palette": indexed,
    "colours": lambda m: COLOURS[m],
}


@pytest.fixture(scope="module", params=[votes, piped_latent])
def clean(request):
    return request.param, outputs(request.param().fit(*TRAIN))


@pytest.mark.parametrize("form", IMAGE_FORMS)
def test_image_forms(clean, form):
    make, expected = clean
    images = list(map(IMAGE_FORMS[form], X))
    assert same(outputs(make().fit(images[:8], Y[:8]), images[8:]), expected)


@pytest.mark.parametrize("form", MASK_FORMS)
def test_mask_forms(clean, form):
    make, expected = clean
    masks = list(map(MASK_FORMS[form], Y))
    fitted = make().fit(X[:8], masks[:8])
    assert same(outputs(fitted), expected)
    assert fitted.score(NEW, masks[8:]) == fitted.score(NEW, Y[8:])


def test_sparse_ids_come_back_in_the_smallest_type(clean):
    make, expected = clean
    ids = np.array([8, 9, 70, 300, 1000, 2035])
    predicted = make().fit(X[:8], [ids[mask] for mask in Y[:8]]).predict(NEW)
    assert same(predicted, [ids[labels] for labels in expected[:4]])
    assert predicted[0].itemsize == 2


def test_a_set_may_mix_grey_and_colour(clean):
    make, _ = clean
    grey = X[0][..., 0]
    mixed, uniform = (make().fit([a, *X[1:4]], Y[:4]) for a in (grey, np.dstack([grey] * 3)))
    assert same(outputs(mixed), outputs(uniform))


def test_exif_rotation_is_undone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(NEW[0])).save(tmp_path / "a.png", exif=exif)
    fitted = votes().fit(*TRAIN)
    assert same(outputs(fitted, [tmp_path / "a.png"]), outputs(fitted, NEW[:1]))


def test_measurements_survive_hot_pixels_and_other_units_are_refused():
    images = [np.kron(image[..., 1], np.ones((2, 2))) * 3.7 + 1000.5 for image in X]
    masks = [np.kron(mask, np.ones((2, 2), int)) for mask in Y]
    plain = votes().fit(images[:8], masks[:8]).score(images[8:], masks[8:])
    images[0][0, 0] = 6e4
    fitted = votes().fit(images[:8], masks[:8])
    assert fitted.score(images[8:], masks[8:]) == pytest.approx(plain, abs=0.03)
    with pytest.raises(ValueError, match=r"image 1 has.*intensity_range"):
        fitted.predict([images[8], images[9] / 2000])


@pytest.mark.parametrize("make", [votes, piped_votes, latent, stacked])
def test_no_data_is_void(make):
    gap = np.broadcast_to(np.arange(32) < 10, (24, 32))
    as_nan = [np.where(gap[..., None], np.nan, image) for image in X]
    as_alpha = [with_alpha(image, 255 * ~gap) for image in X]
    wrong = [np.where(gap, mask[::-1], mask) for mask in Y]
    first, second = make().fit(as_nan[:8], Y[:8]), make().fit(as_alpha[:8], wrong[:8])
    assert same(outputs(first, as_nan[8:]), outputs(second, as_alpha[8:]))
    assert first.score(as_nan[8:], Y[8:]) == first.score(as_nan[8:], wrong[8:])
    assert np.array_equal(first.predict(as_nan[8:9])[0] == -1, gap)
    assert (first.predict([np.full((24, 32, 3), np.nan)])[0] == -1).all()
    (doubt,) = iter_predict(first, as_nan[8:9], method="predict_uncertainty")
    assert (doubt[gap] == 1).all()


def test_a_fourth_band_is_used():
    noise = np.random.default_rng(0).integers(90, 99, (12, 24, 32, 3), np.uint8)
    images = [np.dstack([rgb, 20 + 40 * mask]) for rgb, mask in zip(noise, Y, strict=True)]
    assert accuracy(Y[8:], votes().fit(images[:8], Y[:8]).predict(images[8:])) > 0.8


@pytest.mark.parametrize("make", [graph, votes, latent])
@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        (X[0], Y[0], r"one image.*\[X\]"),
        ([], [], "no images"),
        (X[:3], Y[:2], "3 images but y has 2"),
        ([image.transpose(2, 0, 1) for image in X[:2]], Y[:2], "image 0.*(first|last)"),
        (X[:3], [None, Y[1], Y[2].T], "image 2 has.*size"),
        ([X[0], X[1], X[2] * 1j], [None, Y[1], Y[2]], "image 2"),
        ([X[0], "missing.png"], Y[:2], "missing.png"),
    ],
)
def test_errors_name_the_item(make, images, masks, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        make().fit(images, masks)


@pytest.mark.parametrize("make", [votes, latent, piped_votes])
def test_255_beside_small_ids_has_to_be_explained(make):
    masks = [np.where(mask == 2, 255, mask) for mask in Y]
    with pytest.raises(ValueError, match="ignore_label=255"):
        make().fit(X, masks)


@pytest.mark.parametrize("make", [votes, latent])
def test_a_pipelines_score_skips_the_predictors_void(make):
    marked, negative = ([np.where(m == 2, void, m.astype(int)) for m in Y] for void in (255, -1))
    score = piped(make(ignore_label=255)).fit(X[:8], marked[:8]).score(NEW, marked[8:])
    assert score == piped(make()).fit(X[:8], negative[:8]).score(NEW, negative[8:])


def test_the_transformer_takes_black_as_void_in_colour_masks():
    masks = [COLOURS[np.where(np.arange(32) < 6, 4, 0 * mask)] for mask in Y[:4]]
    (field,) = graph(ignore_label=0, flips=None).fit(X[:4], masks).transform(NEW[:1])
    assert field.levels[0].col.max() < 6
    with pytest.raises(ValueError, match="colour-coded"):
        graph(ignore_label=3).fit(X[:4], masks)


@pytest.mark.parametrize("make", [votes, piped_latent])
def test_from_folders_to_a_folder_of_masks_in_the_same_colours(make, tmp_path):
    write_files(tmp_path / "images", X[:8], ".bmp")
    write_files(tmp_path / "masks", [COLOURS[mask] for mask in Y[:8]], "_L.png")
    new = write_files(tmp_path / "new", NEW)
    fitted = make().fit(*load_folder(tmp_path / "images", tmp_path / "masks"))
    expected = fitted.predict(NEW)
    assert same(iter_predict(fitted, iter(new), batch_size=3), expected)

    content = new[1].read_bytes()
    new[1].write_bytes(content[:99])
    with pytest.raises(ValueError, match=r"01\.png"):
        predict_to_folder(fitted, tmp_path / "new", tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 3
    new[1].write_bytes(content)
    predict_to_folder(fitted, tmp_path / "new", tmp_path / "out")
    written = sorted((tmp_path / "out").iterdir())
    assert Image.open(written[0]).mode == "RGB"
    assert same([read_label_map(path, palette=PALETTE) for path in written], expected)
