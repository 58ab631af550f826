import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

from skpmg.datasets import SCENE_CLASSES, make_scenes
from skpmg.inputs import LabelCodec


def test_seed_fixes_the_scenes():
    X, y = make_scenes(3, random_state=5)
    more_X, more_y = make_scenes(4, random_state=5)
    assert_array_equal(X, more_X[:3])
    assert_array_equal(y, more_y[:3])
    assert not np.array_equal(y[0], make_scenes(1, random_state=6)[1][0])


@pytest.mark.parametrize("shape", [(8, 8), (9, 70), (50, 12)])
def test_sizes_vary_and_masks_follow(shape):
    X, y = make_scenes(8, shape=shape, size_jitter=0.5)
    assert [image.shape for image in X] == [(*mask.shape, 3) for mask in y]
    assert len({mask.shape for mask in y}) > 1


def test_all_classes_occur_and_colour_alone_does_not_give_them():
    X, y = make_scenes(30, shape=(48, 64))
    assert LabelCodec.from_masks(y).labels == tuple(range(len(SCENE_CLASSES)))
    colours, labels = np.reshape(X, (2, -1, 3))[:, ::11], np.reshape(y, (2, -1))[:, ::11]
    model = KNeighborsClassifier(15).fit(colours[0], labels[0])
    assert model.score(colours[1], labels[1]) < 0.6


@pytest.mark.parametrize(
    "option", [{"n_images": 0}, {"shape": (4, 40)}, {"size_jitter": 1}, {"noise": -1}]
)
def test_bad_options(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        make_scenes(**option)
