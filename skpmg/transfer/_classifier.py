"""The scikit-learn face of label transfer."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import with_callbacks
from sklearn.utils.validation import check_is_fitted

from skpmg._base import BaseSegmenter, Prediction, TrainingSet, read_picture
from skpmg._estimator import FitProgress
from skpmg._parallel import single_threaded
from skpmg._parameters import check_choice, check_integer, check_real, is_one_of, refuse
from skpmg._resources import check_fits_in_memory
from skpmg._store import Store
from skpmg.graph import MatchField, PatchMatchGraphTransformer
from skpmg.inputs import check_images, describe, object_array
from skpmg.transfer._explanation import Vote, list_votes
from skpmg.transfer._lessons import Lessons
from skpmg.transfer._matching import (
    check_fields,
    intake_of,
    inward,
    is_frozen,
    new_matcher,
    running,
)
from skpmg.transfer._model import Model
from skpmg.transfer._ranking import Need, measure_need, order_by_need
from skpmg.transfer._training import Trainer, revoted
from skpmg.transfer._votes import WEIGHTS

_UNARIES = ("stacked", "votes", "linear", "boosted")
# The unary is trained again once this share of the images has been added, changed or removed.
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
        The void value, besides negative ones. With "auto", ambiguous masks are an error; with
        None, nothing is void.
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

        Each comes from the votes of other groups and from a unary that was trained without it;
        where there are too few groups for that, without each block of it in turn.
        The parameters are those of `fit`.

        Returns
        -------
        object ndarray of shape (n_images,)
            float16 ``(h, w, n_classes)`` maps at the working resolution; None for an image without
            labels.
        """
        with self._fitting(X, y, 3) as progress:
            by_position = self._fit(X, y, groups, progress, scores_itself=True)
        return object_array(by_position.get(position) for position in range(len(X)))

    @with_callbacks
    def partial_fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Add labelled images, and any new classes, without matching the old ones again.

        They vote at once, but a learnt unary gains most from them when it is trained again: when 8%
        of the images have been added, relabelled or removed since it last was, or by `retrain`. A
        new class adapts it. The parameters are those of `fit`.

        With fields or a frozen matcher, call the transformer's `partial_fit` first. The unary then
        stays as it is.
        """
        with self._fitting(X, y, 3) as progress:
            if not hasattr(self, "model_"):
                self._fit(X, y, groups, progress)
                return self
            # A frozen transformer has grown since `matcher_` was copied from it.
            matcher = new_matcher(self) if is_frozen(self) else self.matcher_
            data, matcher = self._more_data(X, y, groups, matcher)
            with progress.step("match"):
                if self._owns_matcher():
                    matcher._extend(intake_of(data))
            lessons = self.lessons_.with_images(
                data, matcher, self._options(matcher), n_images=len(X)
            )
            self._update(matcher, lessons, progress)
            self._adopt(data)
        return self

    def relabel(self, X: Any, y: Any) -> Self:
        """Replace the labels of training images, with no matching.

        An image that was mostly void is still matched only where its first labels were. To use
        labels added elsewhere in it, `remove` it and pass it to `partial_fit`.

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
            data, matcher = self._more_data(X, y, None, self.matcher_)
            lessons = self.lessons_.relabelled(data, matcher, self._options(matcher))
            self._update(matcher, lessons, None)
            self._adopt(data)
        return self

    def remove(self, X: Any) -> Self:
        """Take training images out of the library.

        The unary keeps what it learnt from them until it is trained again, as `partial_fit` says.
        That happens at once if they held the last pixels of a class.

        Parameters
        ----------
        X : sequence of images

        Returns
        -------
        self
        """
        self._check_owns_matcher("Call remove on that, then fit.")
        # Not positions: labels are found by id, so one of two copies cannot go alone.
        matcher = running(self, self.matcher_).remove(check_images(X, allow=MatchField))
        with single_threaded():
            self._update(matcher, self.lessons_.within(matcher.library_), None)
        return self

    def retrain(self) -> Self:
        """Train the unary and λ again on the present images and labels, with no matching.

        Returns
        -------
        self
        """
        self._check_owns_matcher("Call fit, which matches nothing that the transformer holds.")
        with single_threaded():
            self._update(running(self, self.matcher_), self.lessons_, None, is_forced=True)
        return self

    def rank_for_labeling(self, X: Any) -> np.ndarray:
        """Order unlabelled images by how badly the library covers them.

        An image ranks by whichever of two measures stands out more within `X`: the mean of
        `predict_uncertainty`, or the cost of its best matches, discounted for its own contrast.
        The cost finds kinds of image on which the model is wrongly sure. Labelled training images,
        and images without data, come last.

        Parameters
        ----------
        X : sequence of images or of MatchField

        Returns
        -------
        int ndarray of shape (n_images,)
            Positions in `X`, first the image to label next.
        """
        return order_by_need(list(self._each_image(LabelTransferClassifier._need, X, "Ranking")))

    def explain(self, image: Any, row: int, col: int) -> list[Vote]:
        """List the library patches that voted on a pixel, heaviest first.

        Summed by label, the weights are the pixel's votes: `predict_proba` with ``unary="votes"``.
        A learnt unary weighs other evidence too.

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

    def _need(self, item: Any, name: str) -> Need:
        field = self._field(item, name)
        is_labelled = any(example.id == field.image_id for example in self.lessons_.examples)
        return measure_need(field, self.model_.probabilities(field, self.memory), is_labelled)

    def _field(self, item: Any, name: str) -> MatchField:
        if isinstance(item, MatchField):
            if item.library.fingerprint != self.lessons_.catalog.fingerprint:
                raise ValueError(
                    f"{name} was matched against another library than the one this estimator was "
                    "fitted on. Use the same fitted transformer for both, or fit again."
                )
            # The coarsest map of probabilities has a float for every four working pixels.
            height, width = self.model_.resolution.shape(item.image.shape, item.zoom)
            check_fits_in_memory(
                height * width * len(self.classes_),
                f"The probabilities of {name}",
                "Cut it into tiles, or use fewer classes.",
            )
            return item
        picture = read_picture(self.image_format_, item, name)
        assert self.matcher_ is not None
        field = self.matcher_.index_.field(picture, name, inward(self, "memory"))
        return self._field(field, name)

    def _check_parameters(self) -> None:
        check_integer("n_neighbors", self.n_neighbors, 1, also=[None])
        check_choice("weights", self.weights, WEIGHTS)
        is_classifier = all(hasattr(self.unary, name) for name in ("fit", "predict"))
        if isinstance(self.unary, type) or not (is_one_of(self.unary, _UNARIES) or is_classifier):
            raise refuse("unary", self.unary, *map(repr, _UNARIES), "a scikit-learn classifier")
        check_real("pairwise_weight", self.pairwise_weight, also=["auto"])

    def _fit(
        self, X: Any, y: Any, groups: Any, progress: FitProgress, scores_itself: bool = False
    ) -> dict[int, np.ndarray]:
        """Fit. If asked, return the out-of-fold probabilities by position in `X`."""
        self._check_parameters()
        seed = self._draw_seed()
        with progress.step("match"):
            data, matcher = self._match(X, y, groups)
        lessons = Lessons.read(data, matcher, self._options(matcher), n_images=len(X))
        trainer = Trainer.prepare(self, lessons, matcher, seed)
        model = trainer.train(progress)
        maps = trainer.out_of_fold(model) if scores_itself else []
        self._adopt(data)
        self.matcher_, self.lessons_, self.model_ = matcher, lessons.learnt(), model
        self.seed_, self.fitted_params_ = seed, self._spell_parameters()
        return {e.position: part for e, part in zip(lessons.examples, maps, strict=False)}

    def _match(self, X: Any, y: Any, groups: Any) -> tuple[TrainingSet, Any]:
        """Return the training set and the fitted matcher, which is None for fields."""
        matcher: Any = new_matcher(self)
        image_format = matcher.image_format_ if is_frozen(self) else matcher.intensity_range
        data = self._training_set(X, y, groups, image_format=image_format)
        if data.image_format is None:
            if self.matcher is not None:
                raise ValueError(
                    "X holds match fields, so matcher would not be used. "
                    "Set the transformer's parameters instead."
                )
            matcher = None
        elif is_frozen(self):
            data = replace(data, items=matcher.transform(data.items))
        else:
            matcher._build(intake_of(data), data.image_format)
        if isinstance(data.items[0], MatchField):
            check_fields(self, data.items[0])
        return data, matcher

    def _options(self, matcher: Any) -> Any:
        learns = not is_one_of(self.unary, ["votes"]) or self.pairwise_weight == "auto"
        store = Store(None if matcher is None else matcher.storage)
        return Lessons.Options(learns, store, self.n_jobs, self._title("Reading labels"))

    def _more_data(self, X: Any, y: Any, groups: Any, matcher: Any) -> tuple[TrainingSet, Any]:
        """Return further training images, and a copy of the matcher that is safe to change."""
        self._check_parameters_unchanged()
        data = self._training_set(X, y, groups, grow=True, image_format=self.image_format_)
        if not len(data):
            raise ValueError("Every mask is None. Pass at least one with labels.")
        if (data.image_format is None) != (self.matcher_ is None):
            kind = "match fields" if self.matcher_ is None else "images"
            raise TypeError(f"This estimator was fitted on {kind}. Pass {kind} here too.")
        matcher = running(self, matcher)
        if is_frozen(self):
            data = replace(data, items=matcher.transform(data.items))
        return data, matcher

    def _owns_matcher(self) -> bool:
        return self.matcher_ is not None and not is_frozen(self)

    def _check_owns_matcher(self, advice: str) -> None:
        check_is_fitted(self, "model_")
        if not self._owns_matcher():
            raise TypeError(f"This estimator does not own its matcher. {advice}")
        self._check_parameters_unchanged()

    def _comparable(self, spelled: dict[str, str]) -> dict[str, str]:
        """Spell out the default matcher, which setting ``matcher__storage`` puts in place."""
        if spelled["matcher"] != "None" or self.matcher_ is None:
            return spelled
        default = LabelTransferClassifier(matcher=PatchMatchGraphTransformer())._spell_parameters()
        return spelled | {k: v for k, v in default.items() if k.startswith("matcher")}

    def _update(
        self, matcher: Any, lessons: Lessons, progress: FitProgress | None, is_forced: bool = False
    ) -> None:
        """Take changed lessons, and train again if they call for it."""
        if not np.any(counts := lessons.counts()):
            raise ValueError("That would leave no labelled pixel.")
        moved = np.searchsorted(lessons.codec.labels, self.label_codec_.labels)
        had, has = self.lessons_.counts() > 0, counts[moved] > 0
        has_new_class = (has & ~had).any() or len(counts) > len(moved)
        # Both stages have learnt which of the listed classes occur.
        is_stale = is_forced or (had != has).any()
        is_stale |= lessons.n_unlearnt >= _STALE_SHARE * len(lessons.examples)
        if self._owns_matcher() and (is_stale or has_new_class):
            trainer = Trainer.prepare(self, lessons, matcher, self.seed_)
            if is_stale:
                model, lessons = trainer.train(progress), lessons.learnt()
            else:
                model = trainer.adapt(self.model_, moved, progress)
        elif has_new_class and not is_one_of(self.unary, ["votes"]):
            raise ValueError(
                "A new class needs the old images' fields to train the unary on. Call fit on all "
                "the fields."
            )
        else:
            model = revoted(self, self.model_, lessons)
        self.matcher_, self.lessons_, self.model_ = matcher, lessons, model
