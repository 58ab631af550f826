import os
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpmg import iter_predict, predict_to_folder
from skpmg.inputs import LabelCodec, read_image
from tests.stand_in import StandIn, make_pairs

X, Y = make_pairs(7)
METHODS = ["predict", "predict_proba", "predict_uncertainty"]


@pytest.fixture
def model():
    return StandIn().fit(X, Y)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "in").mkdir()
    paths = [tmp_path / "in" / f"{5 * index}.png" for index in range(len(X))]
    for path, image in zip(paths, X, strict=True):
        Image.fromarray(image).save(path)
    return paths


def read_all(paths):
    return [read_image(path) for path in paths]


def mirror(images):
    return [image[:, ::-1] for image in images]


def mirroring():
    return make_pipeline(FunctionTransformer(mirror), "passthrough", make_pipeline(StandIn()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "fit",
    [
        lambda: mirroring().fit(X, Y),
        lambda: FrozenEstimator(mirroring().fit(X, Y)),
        lambda: GridSearchCV(mirroring(), {}, cv=2).fit(X, Y),
    ],
    ids=["pipeline", "frozen", "search"],
)
def test_every_method_passes_through_wrappers(tmp_path, model, fit, method):
    expected = list(getattr(model, method)(mirror(X)))
    assert_array_equal(list(iter_predict(fit(), X, method=method, batch_size=3)), expected)
    for _ in range(2):  # the second call resumes
        paths = predict_to_folder(fit(), X, tmp_path, method=method)
        assert_array_equal(read_all(paths), expected)


def test_sources(model, files):
    for images in (np.stack(X), iter(X), files, files[0].parent):
        assert_array_equal(list(iter_predict(model, images, batch_size=2)), Y)


def test_a_stack_reaches_a_pipeline_as_a_stack():
    pipeline = make_pipeline(FunctionTransformer(lambda stack: stack[:, ::-1]), StandIn())
    pipeline.fit(np.stack(X), Y)
    assert_array_equal(list(iter_predict(pipeline, np.stack(X))), np.flip(Y, 1))


def test_only_a_batch_or_two_is_alive(model):
    references = []

    def images():
        for _ in range(200):
            image = X[0].copy()
            references.append(weakref.ref(image))
            yield image

    for labels in iter_predict(model, images(), batch_size=4):
        references.append(weakref.ref(labels))
        assert sum(reference() is not None for reference in references) <= 16
    assert len(references) == 400


def test_mistakes_are_refused_before_iterating(model, tmp_path):
    with pytest.raises(NotFittedError):
        iter_predict(StandIn(), X)
    for images, options, message in [
        (X[0], {}, r"Pass \[X\]"),
        (tmp_path, {}, "holds no images"),
        (X, {"method": "fit"}, "method must be"),
        (X, {"batch_size": 0}, "batch_size must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            iter_predict(model, images, **options)
        with pytest.raises(ValueError, match=message):
            predict_to_folder(model, images, tmp_path / "out", **options)


def test_a_bad_image_is_named_by_its_place_in_the_whole(model):
    with pytest.raises(ValueError, match="That is image 7 of X"):
        list(iter_predict(model, [*X, X[0][:0]], batch_size=3))


def test_progress_bar(model, tmp_path, capsys):
    list(iter_predict(model, X))
    assert capsys.readouterr().err == ""
    predict_to_folder(model, X, tmp_path)
    assert "7/7" in capsys.readouterr().err


def test_masks_have_the_training_colours_and_the_images_names(tmp_path, files):
    colours = np.uint8([(0, 0, 9), (0, 128, 0), (128, 0, 0)])
    Image.fromarray(colours[Y[0]]).save(tmp_path / "mask.bmp")
    model = StandIn().fit(X[:1], [tmp_path / "mask.bmp"])
    (tmp_path / "in/more").mkdir()
    files[-1].rename(tmp_path / "in/more/0.v2.png")
    for _ in range(2):  # the masks inside the folder of images are not taken for images
        paths = predict_to_folder(model, tmp_path / "in", tmp_path / "in/out")
        assert paths[-2:] == [tmp_path / "in/out/25.bmp", tmp_path / "in/out/more/0.v2.bmp"]
        assert_array_equal(read_all(paths), colours[np.array(Y)])


@pytest.mark.parametrize("ignore_label", ["auto", 255])
def test_no_data_is_written_as_void(tmp_path, ignore_label):
    model = StandIn(ignore_label=ignore_label).fit(X, Y)
    holed = np.where(Y[0] == 1, np.nan, X[0])
    for _ in range(2):
        (path,) = predict_to_folder(model, [holed], tmp_path)
        assert_array_equal(model.label_codec_.read(path, "a"), np.where(Y[0] == 1, -1, Y[0]))


def test_inputs_are_never_overwritten(model, tmp_path, files):
    (tmp_path / "linked").mkdir()
    os.link(files[2], tmp_path / "linked" / files[2].name)
    for images, folder in [(files, "in"), (tmp_path / "in", "in"), (files, "linked")]:
        with pytest.raises(ValueError, match="overwrite"):
            predict_to_folder(model, images, tmp_path / folder, overwrite=True)
    assert_array_equal(read_all(files), X)


def test_two_images_may_not_share_a_mask(model, tmp_path, files):
    Image.fromarray(X[0]).save(tmp_path / "in/5.bmp")
    with pytest.raises(ValueError, match="would both have the mask"):
        predict_to_folder(model, tmp_path / "in", tmp_path / "out")


def test_resumes_after_an_interruption(model, tmp_path, monkeypatch):
    images, masks = make_pairs(30)
    write = LabelCodec.write

    def write_until_interrupted(codec, path, labels):
        if path.name.endswith("20.png"):
            path.write_bytes(b"half")
            raise KeyboardInterrupt
        write(codec, path, labels)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LabelCodec, "write", write_until_interrupted)
        predict_to_folder(model, images, tmp_path)
    assert len(os.listdir(tmp_path)) == 20
    model.batch_sizes_.clear()
    assert_array_equal(read_all(predict_to_folder(model, images, tmp_path)), masks)
    assert model.batch_sizes_ == [1] * 5 + [10]


def test_masks_of_another_model_are_not_resumed(model, tmp_path):
    paths = predict_to_folder(model, X, tmp_path)
    other = StandIn(shift=1).fit(X, Y)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        predict_to_folder(other, X, tmp_path)
    assert_array_equal(read_all(paths), Y)
    predict_to_folder(other, X, tmp_path, overwrite=True)
    assert_array_equal(read_all(paths), list(other.predict(X)))


def test_a_corrected_mask_is_kept_but_a_changed_image_is_noticed(model, tmp_path, files):
    paths = predict_to_folder(model, files, tmp_path / "out")
    Image.fromarray(0 * X[0]).save(paths[0])
    assert not read_image(predict_to_folder(model, files, tmp_path / "out")[0]).any()
    Image.fromarray(X[0]).save(files[6])
    os.utime(paths[6], (0, 0))
    with pytest.raises(FileExistsError, match=r"30\.png"):
        predict_to_folder(model, files, tmp_path / "out")


def test_the_rest_is_finished_before_bad_files_are_named(model, tmp_path, files):
    files[1].write_bytes(b"not a picture")
    files[4].unlink()
    with pytest.raises(ValueError, match=r"(?s)2 of 7 images.*5\.png: .*20\.png: "):
        predict_to_folder(model, files, tmp_path / "out", batch_size=3)
    assert len(os.listdir(tmp_path / "out")) == 5
    for index in (1, 4):
        Image.fromarray(X[index]).save(files[index])
    assert_array_equal(read_all(predict_to_folder(model, files, tmp_path / "out")), Y)


def test_a_mask_that_its_format_cannot_hold_does_not_stop_the_rest(tmp_path):
    Image.fromarray(np.uint8(Y[0])).save(tmp_path / "mask.bmp")
    model = StandIn().fit(X[:1], [tmp_path / "mask.bmp"])
    with pytest.raises(ValueError, match=r"image 0: A \.bmp file cannot hold no-data"):
        predict_to_folder(model, [np.where(Y[0] == 1, np.nan, X[0]), X[1]], tmp_path / "out")
    assert os.listdir(tmp_path / "out") == ["000001.bmp"]
