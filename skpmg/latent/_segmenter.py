"""The estimator: it validates, and drives the steps of a fit."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.callback import with_callbacks

from skpmg._base import BaseSegmenter, Prediction, TrainingSet, read_picture
from skpmg._estimator import FitProgress
from skpmg._maps import resize_labels
from skpmg._parameters import check_choice, is_one_of
from skpmg.inputs import LabelCodec, Picture
from skpmg.latent._histogram_unary import HistogramUnary
from skpmg.latent._inference import Inference
from skpmg.latent._learning import (
    Example,
    Schedule,
    fit_temperature,
    initial_weights,
    learn_weights,
    training_pair,
)
from skpmg.latent._preparation import (
    choose_observer,
    class_offsets,
    in_fixed_order,
    learn_codebook,
    pooled_costs,
    read_examples,
    with_histogram_unary,
    with_unary,
)
from skpmg.latent._scenes import Observation
from skpmg.latent._settings import (
    check_settings,
    image_format_of,
    make_unary,
    uses_transfer,
    uses_words,
)
from skpmg.transfer import LabelTransferClassifier


class VisualWords(NamedTuple):
    """The key-points of one image.

    Attributes
    ----------
    positions : float ndarray of shape (n_keypoints, 2)
        Row and column, in pixels of the image as it was passed.
    words : int ndarray of shape (n_keypoints,)
        Rows of ``dictionary_``.
    spacing : float
        The distance between key-points, in the same pixels. SIFT describes four times that.
    """

    positions: np.ndarray
    words: np.ndarray
    spacing: float


class LatentCRFBoFSegmenter(BaseSegmenter):
    """Label pixels with a CRF on superpixels that learns a dictionary of visual words.

    The models of Jain, Zappella, McClure and Vidal, "Visual Dictionary Learning for Joint Object
    Categorization and Segmentation" (ECCV 2012). A setting that the chosen model and unary have
    no use for must be left at its default.

    Parameters
    ----------
    model : str, default="latent"
        ``"unary"`` labels each superpixel alone, and ``"pairwise"`` adds smoothing. ``"bof"`` adds
        a linear cost on each class's histogram of K-means words, and ``"bof_intersection"`` an
        intersection kernel. ``"latent"`` learns the words with the rest, and ``"structured"`` also
        which words lie side by side.
    unary : "transfer", "chi2_svm", LabelTransferClassifier or classifier, default="transfer"
        Label transfer's probabilities, pooled over superpixels; or the paper's χ² SVM, or any
        scikit-learn classifier, on the word histogram around each superpixel.
    superpixels : "quickshift", "slic" or callable, default="quickshift"
        A callable maps a uint8 ``(H, W, C)`` image to ``(H, W)`` segment numbers.
    superpixel_size : int or "auto", default="auto"
        The area to aim at, in working pixels. "auto" is 20 for 480×360 images and grows with their
        side; for a unary on histograms, it is a 2,000th of a typical training image.
    descriptor : "sift", transformer or callable, default="sift"
        A transformer maps a list of uint8 ``(H, W, C)`` images to one ``(h, w, c)`` feature map
        each, at any resolution; a callable does so for one image.
    keypoint_step : int or "auto", default="auto"
        The spacing of key-points, in working pixels. "auto" gives a typical training image about
        4,800, and is at least 4.
    n_words : int, default=400
        The size of the dictionary.
    neighborhood : int, default=4
        τ: a unary's histogram counts the superpixels within so many steps.
    n_keypoint_neighbors : int, default=4
        How many nearest key-points the structure cost links each one to.
    C : float, default=1000.0
        The cost of one image's slack, the paper's μ/N. Lower values keep the model nearer to
        ``"pairwise"`` and to the K-means words.
    pairwise_weight : float or "auto", default="auto"
        λ_P over λ_U: learnt, or held at this number.
    solver : {"auto", "subgradient", "cutting_plane", "frank_wolfe"}, default="auto"
        The learner from :mod:`skpmg.structured`. "auto" takes cutting planes for ``"pairwise"``
        and subgradients for the larger models.
    max_iter : int, default=300
        Most passes over the images, and most rounds of the latent outer loop.
    tol : float, default=0.002
        The learner's relative tolerance.
    scale : float, optional
        Work on images resized by this factor.
    max_size : int, optional
        Work on images shrunk to this long side. Without either, it is 640.
    class_weight : "auto", "balanced", dict or None, default="auto"
        What a pixel of each class counts for. "auto" suits mean IoU: it is the cube root of
        "balanced", or the square root for a unary on histograms. None suits pixel accuracy.
    classes : array-like, optional
        Fixes ``classes_``, for training sets that may lack a class.
    ignore_label : int, "auto" or None, default="auto"
        The value of void pixels; "auto" takes negative values.
    palette : mapping or path, optional
        The label of each colour, for colour-coded masks.
    memory : str, path or joblib.Memory, optional
        Caches the dictionary, the matches and the unary.
    n_jobs : int, optional
        Threads. The result does not depend on it.
    random_state : int, RandomState or None, default=0
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    weights_ : Terms
        The weights of the energy, none of them negative.
    pairwise_weight_ : float
        λ_P over λ_U.
    dictionary_ : ndarray of shape (n_words, n_features + 1), or None
        Each word's cost is its row times the descriptor followed by a 1. It is learnt by the
        latent models, and otherwise stands for the K-means centres.
    objective_curve_ : list of float
        The structural SVM's objective after each pass or round.
    n_iter_ : int
    unary_ : LabelTransferClassifier or HistogramUnary
    ignore_label_, palette_
        As found in the training masks.

    Examples
    --------
    >>> from skpmg.datasets import make_scenes
    >>> from skpmg.latent import LatentCRFBoFSegmenter
    >>> X, y = make_scenes(8, shape=(48, 64), random_state=0)
    >>> model = LatentCRFBoFSegmenter(unary="chi2_svm", n_words=20).fit(X[:6], y[:6])
    >>> model.predict(X[6:])[0].shape
    (48, 64)
    >>> model.dictionary_.shape
    (20, 129)
    """

    def __init__(
        self,
        model: str = "latent",
        *,
        unary: Any = "transfer",
        superpixels: Any = "quickshift",
        superpixel_size: int | str = "auto",
        descriptor: Any = "sift",
        keypoint_step: int | str = "auto",
        n_words: int = 400,
        neighborhood: int = 4,
        n_keypoint_neighbors: int = 4,
        C: float = 1000.0,
        pairwise_weight: float | str = "auto",
        solver: str = "auto",
        max_iter: int = 300,
        tol: float = 0.002,
        scale: float | None = None,
        max_size: int | None = None,
        class_weight: Any = "auto",
        classes: Any = None,
        ignore_label: Any = "auto",
        palette: Any = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.unary = unary
        self.superpixels = superpixels
        self.superpixel_size = superpixel_size
        self.descriptor = descriptor
        self.keypoint_step = keypoint_step
        self.n_words = n_words
        self.neighborhood = neighborhood
        self.n_keypoint_neighbors = n_keypoint_neighbors
        self.C = C
        self.pairwise_weight = pairwise_weight
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.scale = scale
        self.max_size = max_size
        self.class_weight = class_weight
        self.classes = classes
        self.ignore_label = ignore_label
        self.palette = palette
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those of the unary too, even while it is ``"transfer"``."""
        is_nested = any(name.startswith("unary__") for name in params)
        if is_nested and is_one_of(params.get("unary", self.unary), ("transfer",)):
            params["unary"] = LabelTransferClassifier()
        return super().set_params(**params)

    @with_callbacks
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the unary, and then the other weights from its out-of-fold scores.

        Parameters
        ----------
        X : sequence of images or of MatchField
        y : sequence of label maps
            None stands for an image without labels.
        groups : array-like of shape (n_images,), optional
            Images of one group share a fold. By default, near copies do.

        Returns
        -------
        self
        """
        with self._fitting(X, y, None) as progress:
            check_settings(self)
            seed = self._draw_seed()
            unary = make_unary(self, seed)
            data = self._training_set(X, y, groups, image_format=image_format_of(unary))
            data = in_fixed_order(data, self.n_jobs)
            with progress.step("dictionary"):
                observer = choose_observer(self, data)
                codebook = learn_codebook(self, observer, data, seed) if uses_words(self) else None
            with progress.step("unary"):
                maps = None
                if uses_transfer(self):
                    maps = unary.fit_out_of_fold(X, y, groups)[data.positions]
                examples = read_examples(self, observer, codebook, data, maps)
                del maps
                class_weights = self._weights_of_classes(data, examples)
                offsets = np.zeros(len(class_weights), np.float32)
                if uses_transfer(self):
                    offsets = class_offsets(self, unary, class_weights)
                    examples = [with_unary(e, e.scene.unary + e.cells * offsets) for e in examples]
                else:
                    unary, examples = with_histogram_unary(
                        self, unary, data, examples, class_weights, seed
                    )
            weights = initial_weights(self.model, len(class_weights), codebook)
            curve: list[float] = []
            if self.model != "unary":
                pairs = [training_pair(example, class_weights) for example in examples]
                held = None if isinstance(self.pairwise_weight, str) else self.pairwise_weight
                weights, curve = learn_weights(pairs, weights, held, self._schedule(seed, progress))
            self.temperature_, self.class_offsets_ = fit_temperature(examples, weights), offsets
            self.observer_, self.codebook_, self.unary_ = observer, codebook, unary
            self.weights_, self.objective_curve_, self.n_iter_ = weights, curve, len(curve)
            self.pairwise_weight_ = float(weights.pairwise / weights.unary)
            self.dictionary_ = codebook and codebook.on_descriptors(weights.dictionary)
            self._adopt(data)
        return self

    def predict_words(self, X: Any) -> np.ndarray:
        """Give each key-point's position and visual word.

        The latent models infer the words together with the labels.

        Parameters
        ----------
        X : sequence of images or of MatchField

        Returns
        -------
        object ndarray of shape (n_images,)
            One :class:`VisualWords` for each image.
        """
        return self._each_image(LatentCRFBoFSegmenter._find_words, X, "Finding words")

    def _check_class_weight(self, codec: LabelCodec) -> None:
        if isinstance(self.class_weight, str):
            check_choice("class_weight", self.class_weight, ("auto", "balanced", None))
        else:
            super()._check_class_weight(codec)

    def _weights_of_classes(self, data: TrainingSet, examples: list[Example]) -> np.ndarray:
        """Return the class weights, scaled to a mean of 1 over the training pixels."""
        areas = np.sum([example.truth.sum(axis=0, dtype=float) for example in examples], axis=0)
        weights = self._class_weights(data.codec, areas * 1e6)
        if is_one_of(self.class_weight, ("auto",)):
            # A weaker unary neglects rare classes more.
            weights **= 1 / 3 if uses_transfer(self) else 1 / 2
        if not weights @ areas:
            raise ValueError(
                "No training pixel has data, a label and a class weight above 0. "
                "Pass masks that label some pixels, and check ignore_label and class_weight."
            )
        return weights * areas.sum() / (weights @ areas)

    def _schedule(self, seed: int, progress: FitProgress) -> Schedule:
        def report(learner: Any, iteration: int) -> bool:
            was_stopped = progress.should_stop
            with progress.step("weights"):
                pass
            return was_stopped or progress.should_stop

        solver = self.solver
        if solver == "auto":
            solver = "cutting_plane" if self.model == "pairwise" else "subgradient"
        return Schedule(
            solver, self.C, self.max_iter, self.tol, self.n_jobs, seed, self.verbose, report
        )

    def _pose(self, item: Any, name: str) -> tuple[Picture, Observation, Inference]:
        """Return an image, its sites and key-points, and its energy."""
        picture = read_picture(self.image_format_, item, name)
        seen = self.observer_.observe(picture, name, self.codebook_)
        if isinstance(self.unary_, HistogramUnary):
            costs = self.unary_.costs(seen.scene)
        else:
            unary = copy.copy(self.unary_)  # memory may have been set anew since fit
            unary.memory = getattr(self.unary, "memory", None) or self.memory
            costs = pooled_costs(seen.sites, unary._weigh_classes(item, name).values)
        scene = seen.scene._replace(
            unary=(costs + self.class_offsets_) * self.observer_.cells(seen.sites)
        )
        return picture, seen, Inference(scene, self.weights_)

    def _label_image(self, item: Any, name: str) -> Prediction:
        picture, seen, inference = self._pose(item, name)
        labels = inference.minimize().labels.astype(np.int16)[seen.sites.segments]
        return Prediction(picture, resize_labels(labels, picture.pixels.shape))

    def _weigh_classes(self, item: Any, name: str) -> Prediction:
        picture, seen, inference = self._pose(item, name)
        costs = inference.site_costs() / self.observer_.cells(seen.sites)
        probabilities = softmax(-costs / self.temperature_, axis=1).astype(np.float32)
        return Prediction(picture, probabilities[seen.sites.segments])

    def _find_words(self, item: Any, name: str) -> VisualWords:
        if self.codebook_ is None:
            raise ValueError(
                "This model was fitted without a dictionary. Fit with a model other than "
                '"unary" and "pairwise", or with unary="chi2_svm".'
            )
        picture, seen, inference = self._pose(item, name)
        zoom = np.divide(picture.pixels.shape[:2], seen.sites.segments.shape)
        spacing = float(zoom.mean() * self.observer_.geometry.keypoint_step)
        return VisualWords((seen.positions + 0.5) * zoom - 0.5, inference.minimize().words, spacing)
