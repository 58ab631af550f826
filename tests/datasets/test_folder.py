import unicodedata

import numpy as np
import pytest
from PIL import Image

from skpmg.datasets import load_folder, read_label_map

LITTER = ["Thumbs.db", ".DS_Store", "._a.png", ".cache/a.png", "__MACOSX/a.png", "notes.txt"]


def create(root, names):
    """Make empty files, which could not be decoded."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def pairs_in(root, *folders, **options):
    X, y = load_folder(*[root / folder for folder in folders or [""]], **options)
    names = [path and path.relative_to(root).as_posix() for path in X + y]
    return list(zip(names[: len(X)], names[len(X) :], strict=True))


@pytest.mark.parametrize(
    "pairs",
    [
        [("x/2.jpg", "y/2.png"), ("x/10.JPEG", "y/10.tif")],
        [("x/A.jpg", "y/a_MASK.PNG"), ("x/b.png", "y/b_L.png"), ("x/c_s.bmp", "y/c_s_GT.bmp")],
        [("x/a.jpg", "y/a.jpg.png"), ("x/b.jpg", "y/b.regions.txt")],
        [("x/img_01.png", "y/mask_01.png"), ("x/21_training.tif", "y/21_manual1.gif")],
        [("x/a.jpg", "y/a.png"), ("x/a_l.jpg", "y/a_l.png")],
        [("x/a.jpg", "y/a_L.png"), ("x/a_l.jpg", "y/a_l_L.png")],
        [("x/one/a.jpg", "y/one/a.png"), ("x/two/a.jpg", "y/two/a.png")],
        [("x/é.jpg", unicodedata.normalize("NFD", "y/é.png"))],
    ],
)
def test_two_folders(tmp_path, pairs):
    create(tmp_path, [name for pair in pairs for name in pair])
    create(tmp_path, [f"{folder}/{name}" for folder in "xy" for name in LITTER])
    assert sorted(pairs_in(tmp_path, "x", "y")) == sorted(pairs)


@pytest.mark.parametrize(
    "pairs",
    [
        [("2.jpg", "2_L.png"), ("10.jpg", "10_mask.png")],
        [("images/a.jpg", "masks/a.png")],
        [("a.jpg", "Labels/a.png")],
        [("T 1/images/a.jpg", "T 1/masks/a.png"), ("T 2/images/a.jpg", "T 2/masks/a.png")],
        [("test/a.jpg", "testannot/a.png"), ("train/a.jpg", "trainannot/a.png")],
    ],
)
def test_one_folder(tmp_path, pairs):
    create(tmp_path, [name for pair in pairs for name in pair] + LITTER)
    assert pairs_in(tmp_path) == pairs


def test_one_folder_inside_the_other(tmp_path):
    create(tmp_path, ["a.jpg", "drawn/a.png"])
    assert pairs_in(tmp_path, "", "drawn") == [("a.jpg", "drawn/a.png")]
    assert pairs_in(tmp_path, "drawn", "") == [("drawn/a.png", "a.jpg")]


def test_unpaired_files_are_named(tmp_path):
    create(tmp_path, ["x/a.jpg", "x/b.jpg", "y/a.png", "y/c.png"])
    with pytest.raises(ValueError, match=r"without a mask: \S*b.jpg.\n.*an image: \S*c.png"):
        pairs_in(tmp_path, "x", "y")
    (tmp_path / "y/c.png").unlink()
    pairs = pairs_in(tmp_path, "x", "y", allow_unlabeled=True)
    assert pairs == [("x/a.jpg", "y/a.png"), ("x/b.jpg", None)]


def test_several_masks_for_an_image(tmp_path):
    create(tmp_path, ["x/a.jpg", "y/a_gt.png", "y/a_mask.png"])
    with pytest.raises(ValueError, match=r"both match .*mask_suffix"):
        pairs_in(tmp_path, "x", "y")
    assert pairs_in(tmp_path, "x", "y", mask_suffix="_GT") == [("x/a.jpg", "y/a_gt.png")]


def test_missing_and_empty_folders(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_folder(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="holds no images"):
        load_folder(tmp_path)


def test_read_label_map(tmp_path):
    Image.fromarray(np.uint8([[0, 3, 255]])).save(tmp_path / "a.png")
    assert read_label_map(tmp_path / "a.png").tolist() == [[0, 3, 255]]
    assert read_label_map(tmp_path / "a.png", ignore_label=255).tolist() == [[0, 3, -1]]
    with pytest.raises(ValueError, match=r"colour-coded.*Pass palette"):
        read_label_map(np.uint8([[[9, 0, 0], [0, 9, 0]]]))
