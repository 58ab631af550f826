"""The scikit-learn face of label transfer."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.callback import with_callbacks
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skpmg._base import BaseSegmenter, Prediction, TrainingSet, read_picture
from skpmg._cache import fingerprint, remember
from skpmg._estimator import FitProgress
from skpmg._parallel import single_threaded
from skpmg._parameters import check_choice, check_integer, check_real, is_one_of, refuse
from skpmg._store import Store
from skpmg.graph import MatchField, PatchMatchGraphTransformer
from skpmg.graph._intake import Intake
from skpmg.graph._settings import check_parameters
from skpmg.inputs import check_images, describe, object_array
from skpmg.transfer._course import Course
from skpmg.transfer._explanation import Vote, list_votes
from skpmg.transfer._lessons import Lessons
from skpmg.transfer._model import Model
from skpmg.transfer._stacked import StackedUnary
from skpmg.transfer._unary import VoteUnary
from skpmg.transfer._votes import WEIGHTS

_UNARIES = ("stacked", "votes", "linear", "boosted")
# The unary is trained again once this share of the images is new or relabelled.
_STALE_SHARE = 0.08


class LabelTransferClassifier(BaseSegmenter):
    """Label pixels with the labels of their nearest library patches, refined by a learnt model.

    Parameters
    ----------
    n_neighbors : int, optional
        On images, the matcher's k. On fields, use only the best k matches of each patch.
    patch_size : int or (int, int), optional
        On images, the matcher's patch size.
    matcher : PatchMatchGraphTransformer, optional
        Cloned for every other search setting. ``matcher__stride=2`` works when it is None too. A
        fitted one in a ``FrozenEstimator`` is used as it is.
    weights : {"rank_squared", "rank", "uniform", "cost"}, default="rank_squared"
        The weight of the match of rank r: 1/r², 1/r, 1, or (best cost / its cost)⁸.
    unary : {"stacked", "votes", "linear", "boosted"} or classifier, default="stacked"
        What turns votes into probabilities. "votes" is the paper's equation 3, "linear" the θ of
        equation 4 and "boosted" its section 5.2; a scikit-learn classifier gets the features of
        "boosted". "stacked" is a pair of small networks on votes, texture and context.
    pairwise_weight : "auto" or float, default="auto"
        The λ of equation 4. "auto" chooses it on out-of-fold probabilities; 0 skips the CRF.
    class_weight : dict or "balanced", optional
        As in scikit-learn, by label value. The probabilities are weighted too.
    classes : array-like of int, optional
        All the labels, for when the training masks may lack some.
    ignore_label : "auto", int or None, default="auto"
        The void value, besides negative ones. With "auto", ambiguous masks are an error.
    palette : dict, sequence of colours or path, optional
        The label of each colour of colour-coded masks.
    memory : path or joblib.Memory, optional
        A cache for the graph, the unary, and each image's matches and probabilities.
    n_jobs : int, optional
        Threads. They do not change the result.
    random_state : int, RandomState or None, default=0
    verbose : int, default=0
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    ignore_label_ : int or None
    palette_ : dict or None
    matcher_ : PatchMatchGraphTransformer or None
        The fitted matcher; None if `fit` was given fields.
    pairwise_weight_ : float

    Examples
    --------
    >>> from skpmg import LabelTransferClassifier
    >>> from skpmg.datasets import make_scenes
    >>> X, y = make_scenes(8, shape=(48, 64))
    >>> model = LabelTransferClassifier().fit(X[:6], y[:6])
    >>> model.predict(X[6:])[0].shape
    (48, 64)
    """

    matcher_: Any
    lessons_: Lessons
    model_: Model
    __metadata_request__partial_fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        patch_size: Any = None,
        matcher: Any = None,
        weights: str = "rank_squared",
        unary: Any = "stacked",
        pairwise_weight: float | str = "auto",
        class_weight: Any = None,
        classes: Any = None,
        ignore_label: Any = "auto",
        palette: Any = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.patch_size = patch_size
        self.matcher = matcher
        self.weights = weights
        self.unary = unary
        self.pairwise_weight = pairwise_weight
        self.class_weight = class_weight
        self.classes = classes
        self.ignore_label = ignore_label
        self.palette = palette
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those of the matcher too, even while it is None."""
        if params.get("matcher", self.matcher) is None and any(
            k.startswith("matcher__") for k in params
        ):
            params["matcher"] = PatchMatchGraphTransformer()
        return super().set_params(**params)

    @with_callbacks
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Match the images among themselves, and learn how far to trust their votes.

        Parameters
        ----------
        X : sequence of images or of MatchField
        y : sequence of label maps
            None stands for an image without labels, which is skipped.
        groups : array-like of shape (n_images,), optional
            Images of one group never vote on each other, and share a fold.

        Returns
        -------
        self
        """
        with self._fitting(X, y, 3) as progress:
            self._fit(X, y, groups, progress)
        return self

    @with_callbacks
    def fit_out_of_fold(self, X: Any, y: Any, groups: Any = None) -> np.ndarray:
        """Fit, and return probabilities for the training images, for a further model to learn on.

        Each comes from the votes of other groups and from a unary that was trained without it.
        The parameters are those of `fit`.

        Returns
        -------
        object ndarray of shape (n_images,)
            float16 ``(h, w, n_classes)`` maps at the working resolution; None for an image without
            labels.
        """
        with self._fitting(X, y, 3) as progress:
            course = self._fit(X, y, groups, progress)
            maps = course.each(_out_of_fold, self.model_, title="Scoring")
            found = remember(
                self.memory,
                fingerprint(self.model_.key, self.model_.class_weights, "folds"),
                lambda: list(maps),
            )
            by_position = {e.position: part for e, part in zip(course.examples, found, strict=True)}
        return object_array(by_position.get(position) for position in range(len(X)))

    def probability_maps(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` enlarges: each image's map at the working resolution."""
        check_is_fitted(self, "model_")
        for index, item in enumerate(check_images(X, allow=MatchField)):
            with single_threaded():
                values = self._weigh_classes(item, describe(item, index)).values
            yield values

    @with_callbacks
    def partial_fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Add labelled images, and any new classes, without matching the old ones again.

        They vote at once. The unary is trained again when 8% of the images have been added or
        relabelled since it last was, and adapted when there is a new class. The parameters are
        those of `fit`; fields must come from the transformer after its own `partial_fit`.
        """
        with self._fitting(X, y, 3) as progress:
            if not hasattr(self, "model_"):
                self._fit(X, y, groups, progress)
                return self
            data = self._more_data(X, y, groups)
            matcher = self.matcher_
            with progress.step("match"):
                if data.image_format is not None and not self._is_frozen():
                    matcher = copy.copy(matcher)
                    matcher._extend(_intake(data))
            lessons = self.lessons_.with_images(
                data, matcher, self._options(matcher), n_images=len(X)
            )
            self._update(data, matcher, lessons, progress)
        return self

    def relabel(self, X: Any, y: Any) -> Self:
        """Replace the labels of training images, with no matching.

        Parameters
        ----------
        X : sequence of images or of MatchField
            Images that were passed for training.
        y : sequence of label maps

        Returns
        -------
        self
        """
        check_is_fitted(self, "model_")
        with single_threaded():
            data = self._more_data(X, y, None)
            lessons = self.lessons_.relabelled(data, self.matcher_, self._options(self.matcher_))
            self._update(data, self.matcher_, lessons, None)
        return self

    def remove(self, X: Any) -> Self:
        """Take training images out of the library. The unary keeps what it learnt from them.

        Parameters
        ----------
        X : sequence of images

        Returns
        -------
        self
        """
        check_is_fitted(self, "model_")
        if self.matcher_ is None or self._is_frozen():
            raise TypeError(
                "This estimator does not own its matcher. Call remove on that, then fit."
            )
        matcher = copy.copy(self.matcher_).remove(X)
        self.lessons_ = self.lessons_.within(matcher.library_)
        self.model_ = self._revoted(self.lessons_)
        self.matcher_ = matcher
        return self

    def rank_for_labeling(self, X: Any) -> np.ndarray:
        """Order unlabelled images by how badly the library covers them.

        An image ranks high if its matches are costly for its contrast, and if its labels are in
        doubt; the two ranks are averaged.

        Parameters
        ----------
        X : sequence of images or of MatchField

        Returns
        -------
        int ndarray of shape (n_images,)
            Positions in `X`, first the image to label next.
        """
        needs = np.stack(list(self._each_image(LabelTransferClassifier._need, X, "Ranking")))
        spread = needs.std(axis=0) + 1e-9
        return np.argsort(-((needs - needs.mean(axis=0)) / spread).sum(axis=1), kind="stable")

    def explain(self, image: Any, row: int, col: int) -> list[Vote]:
        """List the library patches that voted on a pixel, heaviest first.

        Parameters
        ----------
        image : image or MatchField
        row, col : int

        Returns
        -------
        list of skpmg.transfer.Vote
        """
        check_is_fitted(self, "model_")
        (item,) = check_images([image], allow=MatchField)
        with single_threaded():
            field = self._field(item, describe(item, 0))
        check_integer("row", row, 0, field.image.shape[0] - 1)
        check_integer("col", col, 0, field.image.shape[1] - 1)
        return list_votes(self.model_.view(field), row, col, self.classes_, self.lessons_.origins())

    @property
    def pairwise_weight_(self) -> float:
        return self.model_.pairwise_weight

    def _label_image(self, item: Any, name: str) -> Prediction:
        field = self._field(item, name)
        return Prediction(field.picture, self.model_.labels(field, self.memory))

    def _weigh_classes(self, item: Any, name: str) -> Prediction:
        field = self._field(item, name)
        return Prediction(field.picture, self.model_.probabilities(field, self.memory))

    def _need(self, item: Any, name: str) -> np.ndarray:
        field = self._field(item, name)
        doubt = 1 - self.model_.probabilities(field, self.memory).max(axis=2).mean()
        return np.array([doubt, novelty(field)])

    def _field(self, item: Any, name: str) -> MatchField:
        if isinstance(item, MatchField):
            if item.library.fingerprint != self.lessons_.catalog.fingerprint:
                raise ValueError(
                    f"{name} was matched against another library than the one this estimator was "
                    "fitted on. Use the same fitted transformer for both, or fit again."
                )
            return item
        picture = read_picture(self.image_format_, item, name)
        assert self.matcher_ is not None
        field = self.matcher_.index_.field(picture, name, self.matcher_.memory)
        return self._field(field, name)

    def _is_frozen(self) -> bool:
        return isinstance(self.matcher, FrozenEstimator)

    def _check_parameters(self) -> None:
        check_integer("n_neighbors", self.n_neighbors, 1, also=[None])
        check_choice("weights", self.weights, WEIGHTS)
        is_classifier = (
            hasattr(self.unary, "fit")
            and hasattr(self.unary, "predict")
            and not isinstance(self.unary, type)
        )
        if not (is_one_of(self.unary, _UNARIES) or is_classifier):
            raise refuse("unary", self.unary, *map(repr, _UNARIES), "a scikit-learn classifier")
        check_real("pairwise_weight", self.pairwise_weight, also=["auto"])
        matcher = self.matcher.estimator if self._is_frozen() else self.matcher
        if not (matcher is None or isinstance(matcher, PatchMatchGraphTransformer)):
            raise refuse("matcher", self.matcher, "None", "a PatchMatchGraphTransformer")

    def _new_matcher(self) -> PatchMatchGraphTransformer:
        """Clone the matcher, and hand it this estimator's settings."""
        default = PatchMatchGraphTransformer()
        if self._is_frozen():
            return copy.copy(self.matcher.estimator)
        matcher = default if self.matcher is None else clone(self.matcher)
        unset = default.get_params()
        if matcher.ignore_label != unset["ignore_label"]:
            raise ValueError("Pass ignore_label to the classifier, not to its matcher.")
        for name in ("n_neighbors", "patch_size", "memory", "n_jobs", "random_state", "verbose"):
            own, its = getattr(self, name), getattr(matcher, name)
            if _same(its, unset[name]):
                if own is not None or name == "random_state":
                    setattr(matcher, name, own)
            elif name in ("n_neighbors", "patch_size") and not (own is None or _same(own, its)):
                raise ValueError(
                    f"{name}={own!r} contradicts matcher__{name}={its!r}. Pass only one."
                )
        check_parameters(matcher)
        return matcher

    def _fit(self, X: Any, y: Any, groups: Any, progress: FitProgress) -> Course:
        self._check_parameters()
        matcher: Any = self._new_matcher()
        image_format = matcher.image_format_ if self._is_frozen() else matcher.intensity_range
        data = self._training_set(X, y, groups, image_format=image_format)
        with progress.step("match"):
            if data.image_format is None:
                if self.matcher is not None:
                    raise ValueError(
                        "X holds match fields, so matcher would not be used. "
                        "Set the transformer's parameters instead."
                    )
                matcher = None
            elif self._is_frozen():
                data = replace(data, items=matcher.transform(data.items))
            else:
                matcher._build(_intake(data), data.image_format)
        if isinstance(data.items[0], MatchField):
            self._check_fields(data.items[0])
        lessons = Lessons.read(data, matcher, self._options(matcher), n_images=len(X))
        course = self._course(lessons, matcher, self._draw_seed())
        model = self._train(lessons, course, progress)
        self._adopt(data)
        self.matcher_, self.lessons_, self.model_ = matcher, lessons.learnt(), model
        self.seed_ = course.seed
        return course

    def _check_fields(self, field: MatchField) -> None:
        k, patch = field.levels[0].matches.words.shape[2], field.library.patch_size
        if self.n_neighbors is not None and self.n_neighbors > k:
            raise ValueError(
                f"n_neighbors={self.n_neighbors}, but the fields hold {k} matches for each patch. "
                "Raise the transformer's n_neighbors."
            )
        if self.patch_size is not None and np.any(np.not_equal(self.patch_size, patch)):
            raise ValueError(
                f"patch_size={self.patch_size!r}, but the fields were matched with patches of "
                f"{patch}. Set the transformer's patch_size instead."
            )

    def _options(self, matcher: Any) -> Any:
        learns = not is_one_of(self.unary, ["votes"]) or self.pairwise_weight == "auto"
        store = Store(None if matcher is None else matcher.storage)
        return Lessons.Options(learns, store, self.n_jobs, self._title("Reading labels"))

    def _course(self, lessons: Lessons, matcher: Any, seed: int) -> Course:
        voters = lessons.voters(self.weights, self.n_neighbors)
        source = matcher.index_ if lessons.fields is None else lessons.fields
        memory = None if matcher is None else matcher.memory
        return Course(
            lessons.examples,
            source,
            voters,
            lessons.resolution,
            seed,
            memory,
            self.n_jobs,
            bool(self.verbose),
        )

    def _train(
        self, lessons: Lessons, course: Course, progress: FitProgress | None, previous: Any = None
    ) -> Model:
        step = nullcontext if progress is None else progress.step
        kind = self.unary if isinstance(self.unary, str) else joblib.hash(clone(self.unary))
        origin = previous and self.model_.key
        key = fingerprint(
            lessons.key(course.source), kind, self.weights, self.n_neighbors, course.seed, origin
        )
        with step("unary"):
            unary = remember(self.memory, key, partial(_train_unary, self.unary, course, previous))
        model = Model(course.voters, lessons.resolution, unary, self._weights_for(lessons), key)
        with step("pairwise"):
            if self.pairwise_weight != "auto":
                return replace(model, pairwise_weight=float(self.pairwise_weight))
            if previous is not None:
                return replace(model, pairwise_weight=self.pairwise_weight_)
            key = fingerprint(key, model.class_weights, "pairwise")
            weight = remember(
                self.memory, key, lambda: model.with_learnt_smoothing(course).pairwise_weight
            )
            return replace(model, pairwise_weight=weight)

    def _weights_for(self, lessons: Lessons) -> np.ndarray | None:
        if self.class_weight is None:
            return None
        return self._class_weights(lessons.codec, lessons.counts()).astype(np.float32)

    def _more_data(self, X: Any, y: Any, groups: Any) -> TrainingSet:
        self._check_parameters()
        data = self._training_set(X, y, groups, grow=True, image_format=self.image_format_)
        if not len(data):
            raise ValueError("Every mask is None. Pass at least one with labels.")
        if (data.image_format is None) != (self.matcher_ is None):
            kind = "match fields" if self.matcher_ is None else "images"
            raise TypeError(f"This estimator was fitted on {kind}. Pass {kind} here too.")
        if self._is_frozen():
            assert self.matcher_ is not None
            data = replace(data, items=self.matcher_.transform(data.items))
        return data

    def _update(
        self, data: TrainingSet, matcher: Any, lessons: Lessons, progress: FitProgress | None
    ) -> None:
        """Take changed lessons, and train again if they call for it."""
        has_new_class = data.codec.labels != self.label_codec_.labels
        is_stale = lessons.n_unlearnt >= _STALE_SHARE * len(lessons.examples)
        if matcher is not None and not self._is_frozen() and (is_stale or has_new_class):
            previous = (
                None
                if is_stale
                else (
                    self.model_.unary,
                    np.searchsorted(data.codec.labels, self.label_codec_.labels),
                )
            )
            model = self._train(
                lessons, self._course(lessons, matcher, self.seed_), progress, previous
            )
            lessons = lessons.learnt() if is_stale else lessons
        elif has_new_class and not isinstance(self.model_.unary, VoteUnary):
            raise ValueError(
                "A new class needs the old images' fields to train the unary on. Call fit on all "
                "the fields, or list every class in `classes` from the start."
            )
        else:
            model = self._revoted(lessons)
        self._adopt(data)
        self.matcher_, self.lessons_, self.model_ = matcher, lessons, model

    def _revoted(self, lessons: Lessons) -> Model:
        """Return the model with other voters and the same learnt parts."""
        model = self.model_
        return replace(
            model,
            voters=lessons.voters(model.voters.weights, model.voters.n_best),
            unary=VoteUnary.from_counts(lessons.counts())
            if isinstance(model.unary, VoteUnary)
            else model.unary,
            class_weights=self._weights_for(lessons),
            key=fingerprint(model.key, lessons.key(None)),
        )


def _same(first: Any, second: Any) -> bool:
    return repr(first) == repr(second)


def _intake(data: TrainingSet) -> Intake:
    """Describe a training set to the matcher, with void as the classifier understands it."""
    names = [data.name(index) for index in range(len(data))]
    regions: list[Any] = [
        partial(_labelled, data.codec, mask, describe(mask, p, "mask"))
        for mask, p in zip(data.masks, data.positions, strict=True)
    ]
    groups: list[Any] = data.groups or [None] * len(data)
    return Intake(data.items, names, regions, groups)


def _labelled(codec: Any, mask: Any, name: str) -> np.ndarray:
    return codec.encode(mask, name) >= 0


def _train_unary(kind: Any, course: Course, previous: Any) -> Any:
    if is_one_of(kind, ["votes"]) or np.count_nonzero(course.counts) == 1:
        return VoteUnary.from_counts(course.counts)
    if is_one_of(kind, ["stacked"]):
        is_adaptable = previous is not None and isinstance(previous[0], StackedUnary)
        return StackedUnary.fit(course, previous if is_adaptable else None)
    from skpmg.transfer._classical import ClassicalUnary  # its scikit-learn modules load slowly

    return ClassicalUnary.fit(course, kind)


def _out_of_fold(course: Course, model: Model, index: int) -> np.ndarray:
    return model.out_of_fold(course, index).astype(np.float16)


def novelty(field: MatchField) -> float:
    """The log of the best matches' cost, relative to the image's own contrast."""
    level = field.levels[0]
    contrast = (
        np.abs(np.diff(level.pixels.astype(np.float32), axis=1)).mean()
        if level.pixels.shape[1] > 1
        else 0
    )
    return float(np.log1p(level.matches.costs[..., 0].mean()) - 0.5 * np.log1p(contrast))
