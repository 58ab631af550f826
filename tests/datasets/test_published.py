import numpy as np
import pytest
from PIL import Image

from skpmg.datasets import load_camvid, load_msrc, load_siftflow, load_stanford

PHOTO = [[0, 0, 0]]


def create(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (root / name).write_bytes(content.encode())
        else:
            Image.fromarray(np.uint8(content)).save(root / name)


def contents(data):
    return data.names, [labels.tolist() for labels in data.label_maps]


@pytest.fixture
def stanford(tmp_path):
    files = {"images/1.jpg": PHOTO, "images/2.png": PHOTO, "train.txt": "2\n"}
    for name in "12":
        files[f"labels/{name}.regions.txt"] = f"{name} 7 -1\n"
        files[f"labels/{name}.surfaces.txt"] = f"{name} 0 -1\n"
    create(tmp_path / "iccv09Data", files)
    return tmp_path / "iccv09Data"


def test_stanford(stanford):
    assert contents(load_stanford(stanford.parent)) == (["2"], [[[2, 7, -1]]])
    data = load_stanford(stanford, "all", labels="surfaces")
    assert contents(data) == (["1", "2"], [[[1, 0, -1]], [[2, 0, -1]]])
    assert data.class_names == ["sky", "horizontal", "vertical"]
    X, y = load_stanford(stanford, return_X_y=True)
    assert [stanford / "images/2.png"] == X and y[0].dtype == np.int8


def test_split_list_saved_on_windows(stanford):
    create(stanford, {"test.txt": "\ufeffimages\\2.jpg \r\n\r\n1\r\n"})
    assert load_stanford(stanford, "test").names == ["2", "1"]


@pytest.mark.parametrize(
    ("files", "split", "message"),
    [
        ({}, "val", "split must be"),
        ({}, "test", r"There is no .*test\.txt"),
        ({"train.txt": "\n"}, "train", r"train\.txt is empty"),
        ({"train.txt": "3\n"}, "train", "lacks 1 files, such as 3"),
        ({"labels/2.regions.txt": "8 0 0"}, "train", "holds the label 8"),
    ],
)
def test_broken_sets(stanford, files, split, message):
    create(stanford, files)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_stanford(stanford, split)


def test_msrc(tmp_path):
    grass, boat, horse = (0, 128, 0), (192, 64, 0), (128, 0, 128)
    files = {"Images/1_s.jpg": PHOTO, "GroundTruth/1_s_GT.bmp": [[grass, boat, horse]]}
    create(tmp_path, files | {"train.txt": "1_s.bmp\n"})
    data = load_msrc(tmp_path)
    assert contents(data) == (["1_s"], [[[1, 20, -1]]])
    assert data.class_names[1::19] == ["grass", "boat"]
    with pytest.raises(FileNotFoundError, match="Pass the CamVid folder"):
        load_camvid(tmp_path)


def test_camvid(tmp_path):
    for part, name in [("train", "A_1"), ("val", "A_2"), ("test", "B_f1")]:
        create(tmp_path, {f"{part}/{name}.jpg": PHOTO, f"{part}annot/{name}.png": [[0, 10, 11]]})
    assert contents(load_camvid(tmp_path, "val")) == (["A_2"], [[[0, 10, -1]]])
    assert load_camvid(tmp_path, "all").groups.tolist() == ["A", "A", "B"]


def test_siftflow(tmp_path):
    files = {"images/a.jpg": PHOTO, "labels/a.png": [[0, 1, 2]], "test.txt": "a"}
    create(tmp_path, files | {"classes.txt": "01 awning\n02 balcony\n"})
    data = load_siftflow(tmp_path, "test")
    assert contents(data) == (["a"], [[[-1, 0, 1]]]) and data.class_names == ["awning", "balcony"]
