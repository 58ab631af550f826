"""PretrainedFeatures, with the real DINOv2-small and with tiny random networks in folders."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import skpmg
from skpmg import LabelTransferClassifier, LatentCRFBoFSegmenter, PatchMatchGraphTransformer
from skpmg.datasets import make_scenes
from skpmg.features import PretrainedFeatures

DINO = "facebook/dinov2-small"
X, y = make_scenes(8)
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def torch():
    pytest.importorskip("transformers")
    return pytest.importorskip("torch")


def save_network(torch, folder, kind="Dinov2", seed=0, **config):
    import transformers

    torch.manual_seed(seed)
    settings = getattr(transformers, f"{kind}Config")(**(config or TINY))
    transformers.AutoModel.from_config(settings).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tiny(torch, tmp_path_factory):
    return save_network(torch, tmp_path_factory.mktemp("network"))


@pytest.fixture
def runs(torch, monkeypatch):
    """The shape of each picture that a network is run on."""
    from skpmg.features._backbone import Backbone

    shapes, run = [], Backbone.__call__
    monkeypatch.setattr(Backbone, "__call__", lambda s, p: shapes.append(p.shape) or run(s, p))
    return shapes


def transfer(features, **params):
    return LabelTransferClassifier(matcher=PatchMatchGraphTransformer(features=features), **params)


def test_the_core_imports_no_torch_and_without_it_the_error_names_the_extra():
    program = (
        "import sys; from skpmg import *; from skpmg.features import PretrainedFeatures\n"
        "assert 'torch' not in sys.modules; sys.modules['torch'] = None\n"
        "PretrainedFeatures('any').fit()"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stderr.strip().endswith('Run: pip install "skpmg[pretrained]"')


def test_a_map_is_dinos_own_patch_tokens(torch):
    from transformers import AutoModel

    image = X[0][:84, :112]
    (values,) = PretrainedFeatures(DINO, size=None).fit_transform([image])
    normalized = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    batch = torch.tensor(normalized.transpose(2, 0, 1)[None], dtype=torch.float32)
    tokens = AutoModel.from_pretrained(DINO)(batch).last_hidden_state[0, 1:].detach()
    np.testing.assert_allclose(values, tokens.reshape(6, 8, 384), atol=2e-3)


def test_dino_labels_scenes_and_stays_out_of_the_saved_model(torch, tmp_path):
    model = transfer(PretrainedFeatures(DINO, size=168)).fit(X[:6], y[:6])
    expected = np.stack(model.predict(X[6:]))
    assert np.mean(expected == y[6:]) > 0.9
    pickled = pickle.dumps(model)
    assert len(pickled) < 10_000_000 and b"torch" not in pickled
    skpmg.save(model, tmp_path / "model")
    for copy in (pickle.loads(pickled), skpmg.load(tmp_path / "model")):
        np.testing.assert_array_equal(np.stack(copy.predict(X[6:])), expected)


def test_maps_depend_on_no_batch_or_thread_count_and_torchs_is_restored(torch):
    features = PretrainedFeatures(DINO, size=112).fit()
    usual = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        alone = [features.transform([image])[0] for image in X[:3]]
        torch.set_num_threads(3)
        for n_jobs in (None, 3):
            together = features.set_params(n_jobs=n_jobs).transform(X[:3])
            np.testing.assert_array_equal(together, alone)
            assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(usual)


def test_a_search_with_memory_runs_the_network_once_for_each_image(tiny, runs, tmp_path):
    model = transfer(PretrainedFeatures(tiny), unary="votes", pairwise_weight=0, memory=tmp_path)
    GridSearchCV(model, {"patch_size": [1, 2]}, cv=2, error_score="raise").fit(X, y)
    assert len(runs) == len(X)
    latent = LatentCRFBoFSegmenter("unary", unary="chi2_svm", n_words=8, memory=tmp_path)
    latent.set_params(descriptor=PretrainedFeatures(tiny)).fit(X[:3], y[:3]).predict(X[3:4])
    assert len(runs) == len(X) and latent.dictionary_.shape == (8, 17)


@pytest.mark.parametrize("kind", ["transfer", "latent"])
def test_a_saved_model_names_its_network_and_gives_the_same_answers(torch, tmp_path, kind):
    features = PretrainedFeatures(save_network(torch, tmp_path / "network"))
    latent = LatentCRFBoFSegmenter("unary", unary="chi2_svm", n_words=8, descriptor=features)
    model = (transfer(features) if kind == "transfer" else latent).fit(X[:4], y[:4])
    skpmg.save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        skpmg.load(tmp_path / "model").predict_proba(X[4:5])[0], model.predict_proba(X[4:5])[0]
    )
    save_network(torch, tmp_path / "network", seed=1)
    with pytest.raises(ValueError, match="other weights than it did at fit"):
        skpmg.load(tmp_path / "model").predict(X[4:5])


def test_a_network_is_loaded_once(tiny):
    features = PretrainedFeatures(tiny)
    assert features._network() is clone(features).set_params(size=None)._network()


def test_other_weights_or_another_size_never_get_a_cached_map(torch, tmp_path):
    folder = save_network(torch, tmp_path / "network")
    features = PretrainedFeatures(folder, memory=tmp_path / "cache")
    (old,) = features.fit_transform(X[:1])
    assert clone(features).set_params(size=56).fit_transform(X[:1])[0].shape == (3, 4, 16)
    save_network(torch, folder, seed=1)
    with pytest.raises(ValueError, match="other weights than it did at fit"):
        features.transform(X[1:2])
    assert not np.allclose(features.fit_transform(X[:1])[0], old)


@pytest.mark.parametrize(
    ("kind", "config", "shape"),
    [
        ("ViT", TINY, (6, 8, 16)),
        ("Dinov2WithRegisters", TINY, (6, 8, 16)),
        ("ResNet", {"embedding_size": 8, "hidden_sizes": [8, 12], "depths": [1, 1]}, (12, 16, 12)),
    ],
)
def test_other_kinds_of_network_give_maps_that_lie_over_the_image(
    torch, tmp_path, kind, config, shape
):
    features = PretrainedFeatures(save_network(torch, tmp_path, kind, **config), size=None)
    marked = X[0].copy()
    marked[-12:, :12] = 255, 0, 255
    plain, changed = features.fit_transform([X[0], marked])
    assert plain.shape == shape
    row, col = np.unravel_index(np.abs(changed - plain).sum(axis=2).argmax(), shape[:2])
    assert row >= shape[0] - 2 and col <= 1


def test_a_large_image_is_run_in_tiles_that_join_up(tiny, runs, monkeypatch):
    image = np.tile(X[0][:28, :126], (1, 12, 1))
    features = PretrainedFeatures(tiny, size=None).fit()
    assert features.transform([image])[0].shape == (2, 108, 16)
    assert set(runs) == {(28, 518, 3)}
    network = type(features._network())
    monkeypatch.setattr(network, "__call__", lambda _, pixels: pixels[::14, ::14, :1].repeat(16, 2))
    np.testing.assert_allclose(features.transform([image])[0][..., 0], image[::14, ::14, 0], 1e-5)


def test_grey_tiny_and_half_precision_inputs(tiny):
    features, grey = PretrainedFeatures(tiny).fit(), X[0][..., 0]
    (expected,) = features.transform([np.dstack([grey] * 3)])
    np.testing.assert_allclose(features.transform([grey])[0], expected, atol=0.2)
    assert features.transform([X[0][:1]])[0].shape == (1, 23, 16)
    (half,) = PretrainedFeatures(tiny, dtype="bfloat16").fit_transform([grey])
    assert half.dtype == np.float32 and 0 < np.abs(half - expected).mean() < 0.05


def test_mistakes_are_named(torch, tiny, tmp_path):
    text = save_network(torch, tmp_path / "text", "Bert", vocab_size=10, **TINY)
    mistakes = {
        "could not be loaded": {"model_name_or_folder": tmp_path},
        "not an image encoder": {"model_name_or_folder": text},
        "must be a name or a path": {"model_name_or_folder": None},
        "device='abacus' cannot be used": {"device": "abacus"},
        "size must be": {"size": 0},
        "dtype must be": {"dtype": "int8"},
    }
    for message, params in mistakes.items():
        with pytest.raises(ValueError, match=message):
            PretrainedFeatures(tiny).set_params(**params).fit()
    with pytest.raises(ValueError, match="has 6 bands"):
        PretrainedFeatures(tiny).fit_transform([np.dstack(X[:2])])
