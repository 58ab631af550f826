from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

from skpmg.inputs import check_images, check_masks, describe, object_array

IMAGE = np.zeros((20, 30, 3), np.uint8)


@pytest.mark.parametrize(
    "X",
    [
        [IMAGE, IMAGE[:9]],
        (Image.fromarray(IMAGE), Path("missing.png")),
        np.array(["a.png", "b.png"]),
        np.stack([IMAGE, IMAGE]),
        np.stack([IMAGE[..., 0]] * 2),
        object_array([IMAGE, IMAGE]),
    ],
)
def test_containers(X):
    assert len(check_images(X)) == len(check_masks(X, 2)) == 2


@pytest.mark.parametrize("X", [IMAGE, IMAGE[..., 0], Image.fromarray(IMAGE), "a.png"])
def test_one_image_for_a_list(X):
    with pytest.raises(ValueError, match=r"one image.*Pass \[X\]"):
        check_images(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([], ValueError, "no images"),
        (".", ValueError, "load_folder"),
        ([IMAGE, None], TypeError, "image 1 is a NoneType"),
        ([IMAGE, np.zeros(5)], ValueError, r"image 1 has shape \(5,\)"),
        ({"a": IMAGE}, TypeError, "not a dict"),
        (iter([IMAGE]), TypeError, "must be a list"),
        (sparse.eye_array(3).tocsr(), TypeError, "must be a list"),
    ],
)
def test_bad_images(X, error, message):
    with pytest.raises(error, match=message):
        check_images(X)


def test_masks_may_be_missing_but_not_miscounted():
    assert check_masks(["a.png", None, float("nan")], 3) == ["a.png", None, None]
    with pytest.raises(ValueError, match="3 images but y has 1 masks"):
        check_masks(["a.png"], 3)
    with pytest.raises(ValueError, match="y is None"):
        check_masks(None, 3)


def test_an_opened_image_is_named_by_its_file(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        assert describe(image, 4) == str(tmp_path / "a.png")
        assert describe(image.copy(), 4) == "image 4"
