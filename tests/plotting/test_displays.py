import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skpmg import LabelTransferClassifier, LatentCRFBoFSegmenter, PatchMatchGraphTransformer
from skpmg.datasets import make_scenes
from skpmg.latent import VisualWords
from skpmg.plotting import (
    ConvergenceDisplay,
    ExplanationDisplay,
    MatchDisplay,
    ReconstructionDisplay,
    SegmentationDisplay,
    UncertaintyDisplay,
    VisualWordsDisplay,
)
from skpmg.plotting._canvas import distinct_colors

X, y = make_scenes(7, shape=(48, 64))
LIBRARY, IMAGE, TRUTH = X[:6], X[6], y[6]
AWKWARD = [r"$\nosuch$", "_first", "a $5 or $6 bill", "100%", "<b>", r"$x^$"]


@pytest.fixture(autouse=True)
def no_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def votes_only():
    return LabelTransferClassifier(unary="votes", pairwise_weight=0)


@pytest.fixture(scope="module")
def model():
    return votes_only().fit(LIBRARY, y[:6])


@pytest.fixture(scope="module")
def latent():
    model = LatentCRFBoFSegmenter("pairwise", unary="chi2_svm", n_words=12)
    return model.fit(LIBRARY, y[:6])


def top_image(panel):
    return np.asarray(panel.images[-1].get_array())


def legend_of(panel):
    return [text.get_text() for text in panel.get_legend().get_texts()]


def test_overlays_have_the_legends_colours_and_leave_void_clear():
    truth = np.array([[5, 5, 900], [255, 900, 900]])
    display = SegmentationDisplay.from_predictions(
        np.zeros((2, 3), np.uint8),
        truth,
        np.full((2, 3), 900),
        ignore_label=255,
        class_names={5: "soil", 900: "leaf"},
        colors={5: "red", 900: "blue"},
        alpha=1,
    )
    red, blue, clear = [255, 0, 0, 255], [0, 0, 255, 255], [0] * 4
    assert top_image(display.ax_[1]).tolist() == [[red, red, blue], [clear, blue, blue]]
    assert top_image(display.ax_[2]).tolist() == [[blue] * 3] * 2
    assert legend_of(display.ax_[2]) == ["soil", "leaf"]
    swatches = [patch.get_facecolor() for patch in display.legend_.get_patches()]
    assert swatches == [(1, 0, 0, 1), (0, 0, 1, 1)]


def test_a_label_keeps_its_colour_and_a_long_legend_is_cut():
    many = np.arange(150).reshape(10, 15).repeat(4, 0).repeat(4, 1)
    image = np.zeros(many.shape, np.uint8)
    full, one = (
        SegmentationDisplay.from_predictions(image, y_pred=labels, ignore_label=-1)
        for labels in (many, np.full_like(many, 149))
    )
    assert len(np.unique(top_image(full.ax_[1]).reshape(-1, 4), axis=0)) == 150
    assert (top_image(full.ax_[1])[-1, -1] == top_image(one.ax_[1])).all()
    assert legend_of(full.ax_[1])[24:] == ["126 more"]


def test_colour_coded_masks_keep_their_colours():
    colours = np.array([(200, 40 * label, 10) for label in range(6)], np.uint8)
    model = votes_only().fit(LIBRARY, [colours[mask] for mask in y[:6]])
    for display in (
        SegmentationDisplay.from_estimator(model, IMAGE, colours[TRUTH]),
        SegmentationDisplay.from_predictions(IMAGE, colours[TRUTH]),
    ):
        np.testing.assert_array_equal(top_image(display.ax_[1])[..., :3], colours[TRUTH])


def test_an_all_void_mask_has_no_legend():
    assert SegmentationDisplay.from_predictions(IMAGE, np.full((48, 64), -1)).legend_ is None


@pytest.mark.parametrize("depth", [1, 8])
def test_any_bands_and_a_large_image_are_drawn_in_its_own_pixels(depth):
    image = np.random.default_rng(0).integers(4000, size=(20, 5000, depth), dtype=np.uint16)
    display = SegmentationDisplay.from_predictions(image, np.zeros((20, 5000), int))
    assert top_image(display.ax_[0]).shape == (8, 2048, 3)
    assert display.ax_[1].get_xlim() == (-0.5, 4999.5)


def test_names_are_drawn_as_written(model):
    truth = np.arange(48 * 64).reshape(48, 64) * 6 // (48 * 64)
    overlay = SegmentationDisplay.from_predictions(IMAGE, truth, class_names=AWKWARD)
    assert legend_of(overlay.ax_[1]) == AWKWARD
    curves = ConvergenceDisplay({name: [2, 1] for name in AWKWARD}, AWKWARD[0]).plot()
    assert legend_of(curves.ax_) == AWKWARD
    why = ExplanationDisplay.from_estimator(
        model, IMAGE, 24, 30, library=LIBRARY, class_names=AWKWARD[:1] * 6
    )
    assert why.ax_[2].get_yticklabels()[0].get_text() == AWKWARD[0]
    for display in (overlay, curves, why):
        display.figure_.canvas.draw()  # mathtext would raise here


def test_a_search_over_a_pipeline_draws_what_the_bare_estimator_does(model):
    pipeline = make_pipeline(PatchMatchGraphTransformer(), votes_only())
    grid = {"labeltransferclassifier__weights": ["rank_squared"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(LIBRARY, y[:6])
    for estimator in (model, search):
        labels = SegmentationDisplay.from_estimator(estimator, IMAGE).y_pred
        np.testing.assert_array_equal(labels, model.predict([IMAGE])[0])
        doubt = top_image(UncertaintyDisplay.from_estimator(estimator, IMAGE).ax_[1])
        np.testing.assert_array_equal(doubt, model.predict_uncertainty([IMAGE])[0])
        why = ExplanationDisplay.from_estimator(estimator, IMAGE, 9, 9, library=LIBRARY)
        assert why.votes == model.explain(IMAGE, 9, 9)
        (line,) = ConvergenceDisplay.from_estimator(estimator).lines_
        np.testing.assert_array_equal(line.get_ydata(), model.matcher_.objective_)
        assert MatchDisplay.from_estimator(estimator, IMAGE).image_index.max() < 6


def test_given_axes_are_used_and_no_figure_is_opened(model):
    figure, axes = plt.subplots(1, 3)
    SegmentationDisplay.from_estimator(model, IMAGE, TRUTH, ax=axes[:2])
    display = UncertaintyDisplay.from_predictions(
        IMAGE, model.predict_proba([IMAGE])[0], ax=axes[2]
    )
    assert [panel.get_title() for panel in axes] == ["Truth", "Prediction", "Uncertainty"]
    assert display.figure_ is figure and len(plt.get_fignums()) == 1
    np.testing.assert_allclose(
        display.uncertainty, model.predict_uncertainty([IMAGE])[0], atol=1e-5
    )


@pytest.fixture(scope="module")
def mirror():
    """A model whose library holds three images of noise, each of one class."""
    images = list(np.random.default_rng(0).integers(256, size=(3, 32, 40, 3), dtype=np.uint8))
    matcher = PatchMatchGraphTransformer(2, features="raw", scale=1, stride=2, tol=0)
    masks = [np.full((32, 40), label) for label in range(3)]
    return votes_only().set_params(matcher=matcher).fit(images, masks), images


def test_a_mirror_image_is_rebuilt_exactly_at_no_cost(mirror):
    model, images = mirror
    image = images[1][:, ::-1].copy()
    rebuilt = ReconstructionDisplay.from_estimator(model, image, library=images[::-1])
    np.testing.assert_array_equal(rebuilt.reconstruction, image)
    matches = MatchDisplay.from_estimator(model, image)
    assert not matches.cost.any() and legend_of(matches.ax_[2]) == ["1 (100%)"]
    assert MatchDisplay.from_estimator(model, image, rank=1).cost.all()


def test_an_explanation_frames_the_patch_that_covers_the_pixel(mirror):
    model, images = mirror
    image = images[1][:, ::-1].copy()
    votes = model.explain(image, 1, 1)
    display = ExplanationDisplay.from_predictions(image, votes, 1, 1, library=images)
    tile = display.ax_[1].child_axes[0]
    assert tile.get_xlabel() == "1 80%\nimage 1"
    left, top = (round(edge + 0.5) for edge in tile.patches[0].get_xy())
    np.testing.assert_array_equal(top_image(tile)[top:, left:][:8, :8], image[:8, :8])
    assert [bar.get_width() for bar in display.ax_[2].patches] == pytest.approx([80, 20])


def test_patches_without_a_match_are_drawn_empty():
    graph = PatchMatchGraphTransformer(n_neighbors=2).fit(X[:1])
    (field,) = graph.transform([IMAGE])
    assert MatchDisplay.from_predictions(field, rank=1).ax_[2].get_legend() is None
    display = ReconstructionDisplay.from_predictions(field, library=X[:1], rank=1)
    assert not display.reconstruction.any()


def test_words_are_drawn_where_they_lie():
    image = np.zeros((8, 12), np.uint8)
    positions = np.array([(row, col) for row in (2, 6) for col in (2, 6, 10)], float)
    words = VisualWords(positions, np.array([3, 3, 3, 9, 9, 4]), 4.0)
    display = VisualWordsDisplay.from_predictions(image, words, n_words=2)
    assert display.shown_words_.tolist() == [3, 9]
    assert (top_image(display.ax_[1])[..., 3] > 0).tolist() == [[1, 1, 1], [1, 1, 0]]


def test_the_latent_crf_gives_its_words_and_its_curve(latent):
    commonest = np.bincount(latent.predict_words([IMAGE])[0].words).argmax()
    assert VisualWordsDisplay.from_estimator(latent, IMAGE).shown_words_[0] == commonest
    (line,) = ConvergenceDisplay.from_estimator(latent).lines_
    assert line.get_ydata().tolist() == latent.objective_curve_


def test_curves_on_one_axes_share_a_legend():
    first = ConvergenceDisplay.from_predictions([3, 2], name="slow")
    ConvergenceDisplay.from_predictions([3, 1], name="quick", ax=first.ax_)
    assert legend_of(first.ax_) == ["slow", "quick"]


def test_mistakes_are_named(model, latent):
    overlay = SegmentationDisplay.from_predictions
    mistakes = {
        "nothing to draw": lambda: overlay(IMAGE),
        r"y_true has \(5, 64\) pixels": lambda: overlay(IMAGE, TRUTH[:5]),
        "class_names has no entry": lambda: overlay(IMAGE, TRUTH, class_names=["sky"]),
        "alpha must be": lambda: overlay(IMAGE, TRUTH, alpha=2),
        "ax must hold 3": lambda: overlay(IMAGE, TRUTH, TRUTH, ax=plt.gca()),
        "from 0 to 1": lambda: UncertaintyDisplay.from_predictions(IMAGE, TRUTH),
        "library lacks": lambda: ReconstructionDisplay.from_estimator(model, IMAGE, library=X[:1]),
        "level must be": lambda: MatchDisplay.from_estimator(model, IMAGE, level=9),
        "field is a list": lambda: MatchDisplay.from_predictions([IMAGE]),
        "holds no graph": lambda: MatchDisplay.from_estimator(latent, IMAGE),
        "has no predict_words": lambda: VisualWordsDisplay.from_estimator(model, IMAGE),
        "one number an iteration": lambda: ConvergenceDisplay.from_predictions([]),
    }
    for message, mistake in mistakes.items():
        with pytest.raises((ValueError, TypeError), match=message):
            mistake()
    with pytest.raises(NotFittedError):
        SegmentationDisplay.from_estimator(votes_only(), IMAGE)


def test_without_matplotlib_the_error_names_the_extra():
    program = "import sys; sys.modules['matplotlib'] = None; import skpmg.plotting"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install "skpmg[plot]"' in run.stderr


@pytest.mark.parametrize(
    ("labels", "least"), [([0, 255], 60), ([0, 128, 255], 60), ([0, 127, 255], 60), (range(40), 15)]
)
def test_the_usual_sets_of_labels_get_colours_that_can_be_told_apart(labels, least):
    assert pdist(rgb2lab(distinct_colors(list(labels)))).min() > least
