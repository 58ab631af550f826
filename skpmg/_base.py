"""The base class of both predictors: inputs, label encoding, predictions and the score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpmg._estimator import ImageEstimator
from skpmg._maps import resize_map, upsampled_best
from skpmg._parallel import Shipped, parallel_map
from skpmg._parameters import check_groups, check_real, is_one_of, refuse
from skpmg._resources import check_fits_in_memory
from skpmg.graph import MatchField
from skpmg.inputs import (
    ImageFormat,
    LabelCodec,
    Picture,
    check_images,
    check_masks,
    describe,
    object_array,
)
from skpmg.metrics import get_scorer


def read_picture(image_format: ImageFormat | None, item: Any, name: str) -> Picture:
    """Return the pixels of an image or a field. The format is None if `fit` saw fields."""
    if isinstance(item, MatchField):
        return item.picture
    if image_format is None:
        raise TypeError(
            f"{name} is an image, but this estimator was fitted on match fields. "
            "Pass it through the same PatchMatchGraphTransformer first."
        )
    return image_format.convert(item, name)


@dataclass(frozen=True)
class TrainingSet(Shipped):
    """The labelled images of a call to `fit`. Nothing is decoded until it is asked for."""

    items: list[Any]  # all images, or all MatchFields
    masks: list[Any]
    groups: list[str] | None
    positions: list[int]  # in the user's X, which may also hold images without labels
    image_format: ImageFormat | None  # None for fields
    codec: LabelCodec

    def __len__(self) -> int:
        return len(self.items)

    def name(self, index: int) -> str:
        return describe(self.items[index], self.positions[index])

    def mask_name(self, index: int) -> str:
        return describe(self.masks[index], self.positions[index], "mask")

    def read(self, index: int) -> tuple[Picture, np.ndarray]:
        """Return an image and its int16 class indices, which are -1 at void and no-data pixels."""
        picture = read_picture(self.image_format, self.items[index], self.name(index))
        mask_name = self.mask_name(index)
        labels = self.codec.encode(self.masks[index], mask_name)
        if labels.shape != picture.pixels.shape[:2]:
            raise ValueError(
                f"{self.name(index)} has {picture.pixels.shape[:2]} pixels but {mask_name} has "
                f"{labels.shape}. Pass masks of their images' size, in the same order."
            )
        if picture.valid is not None:
            labels = np.where(picture.valid, labels, np.int16(-1))
        return picture, labels


class Prediction(NamedTuple):
    """What a predictor says about one image, at any resolution."""

    picture: Picture
    values: np.ndarray  # class indices (H, W) at the image's size, or probabilities (h, w, C)


class BaseSegmenter(ImageEstimator):
    """A predictor of label maps, with `class_weight`, `classes`, `ignore_label` and `palette`.

    A subclass's `fit` calls `_training_set` and, when nothing more can fail, `_adopt`. It supplies
    `_label_image` and `_weigh_classes`.

    It is no ``ClassifierMixin``: that would make searches stratify by label map, and fail.
    """

    class_weight: Any
    classes: Any
    ignore_label: Any
    palette: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _label_image(self, item: Any, name: str) -> Prediction:
        """Return the class index of every pixel of an image or a field."""
        raise NotImplementedError

    def _weigh_classes(self, item: Any, name: str) -> Prediction:
        """Return the class probabilities of an image or a field, at any resolution."""
        raise NotImplementedError

    def _training_set(
        self, X: Any, y: Any, groups: Any, *, grow: bool = False, image_format: Any = None
    ) -> TrainingSet:
        """Check the arguments of `fit`; with `grow`, extend the fitted classes instead.

        `image_format` is a fitted format to use, or else the `intensity_range` to find one with.
        """
        items = check_images(X, allow=MatchField)
        masks, groups = check_masks(y, len(items)), check_groups(groups, len(items))
        are_fields = {isinstance(item, MatchField) for item in items}
        if len(are_fields) > 1:
            raise TypeError("X mixes images and match fields. Pass only one kind.")
        if grow:
            codec = self.label_codec_.extended(masks)
        else:
            codec = LabelCodec.from_masks(
                masks, ignore_label=self.ignore_label, classes=self.classes, palette=self.palette
            )
        self._check_class_weight(codec)
        kept = [index for index, mask in enumerate(masks) if mask is not None]
        if are_fields.pop():
            image_format = None
        elif not isinstance(image_format, ImageFormat):
            intensity_range = "auto" if image_format is None else image_format
            names = [describe(items[index], index) for index in kept]
            image_format = ImageFormat.from_images([items[i] for i in kept], intensity_range, names)
        return TrainingSet(
            [items[index] for index in kept],
            [masks[index] for index in kept],
            groups and [groups[index] for index in kept],
            kept,
            image_format,
            codec,
        )

    def _adopt(self, data: TrainingSet) -> None:
        self.label_codec_: LabelCodec = data.codec
        self.image_format_ = data.image_format
        self.classes_ = data.codec.classes
        self.ignore_label_ = data.codec.ignore_label
        self.palette_ = data.codec.palette

    def _check_class_weight(self, codec: LabelCodec) -> None:
        if is_one_of(self.class_weight, (None, "balanced")):
            return
        if not isinstance(self.class_weight, Mapping):
            raise refuse("class_weight", self.class_weight, "None", "'balanced'", "a dict")
        for label, weight in self.class_weight.items():
            check_real(f"class_weight[{label!r}]", weight)
        # A fold may lack a class. As in scikit-learn, a stray key is a mistake only if some class
        # is left without a weight.
        stray = self.class_weight.keys() - set(codec.labels)
        if stray and set(codec.labels) - self.class_weight.keys():
            raise ValueError(
                f"class_weight names {sorted(stray, key=repr)}, but the classes are "
                f"{list(codec.labels)}. Correct the keys, or list every class in `classes`."
            )
        if not any(self.class_weight.get(label, 1) for label in codec.labels):
            raise ValueError("class_weight is 0 for every class. Give one a positive weight.")

    def _class_weights(self, codec: LabelCodec, counts: np.ndarray) -> np.ndarray:
        """Return a weight for each class, given its pixel count, as scikit-learn defines it."""
        if isinstance(self.class_weight, str):
            return np.where(counts, counts.sum() / np.count_nonzero(counts), 0) / counts.clip(1)
        return np.array([(self.class_weight or {}).get(label, 1) for label in codec.labels], float)

    def _each_image(self, method: Callable[..., Any], X: Any, title: str) -> np.ndarray:
        """Collect ``method(self, item, name)`` over the images or fields of `X`."""
        check_is_fitted(self, "label_codec_")
        self._check_common_parameters()
        items = check_images(X, allow=MatchField)
        names = [describe(item, index) for index, item in enumerate(items)]
        results = parallel_map(
            method, items, names, shared=(self,), n_jobs=self.n_jobs, title=self._title(title)
        )
        return object_array(results)

    def predict(self, X: Any) -> np.ndarray:
        """Label every pixel.

        Parameters
        ----------
        X : sequence of images or of MatchField

        Returns
        -------
        object ndarray of shape (n_images,)
            One ``(H, W)`` map for each image, in the label values of the training masks.
            No-data pixels get `ignore_label_`.
        """
        return self._each_image(BaseSegmenter._predict_one, X, "Labelling")

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give every pixel a probability for each class.

        These are the probabilities before the CRF, which chooses labels jointly and may favour rare
        classes. With it on, `predict` may differ from their argmax where they are in doubt.

        Parameters
        ----------
        X : sequence of images or of MatchField

        Returns
        -------
        object ndarray of shape (n_images,)
            One float32 ``(H, W, n_classes)`` array for each image, in the order of `classes_`.
        """
        return self._each_image(BaseSegmenter._predict_proba_one, X, "Scoring")

    def predict_uncertainty(self, X: Any) -> np.ndarray:
        """Estimate for every pixel the chance that its likeliest class is wrong.

        Parameters
        ----------
        X : sequence of images or of MatchField

        Returns
        -------
        object ndarray of shape (n_images,)
            One float32 ``(H, W)`` map for each image: 1 minus the largest class probability, and
            1 at no-data pixels.
        """
        return self._each_image(BaseSegmenter._predict_uncertainty_one, X, "Scoring")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean intersection over union of the classes in `y`, skipping void pixels.

        Parameters
        ----------
        X : sequence of images or of MatchField
        y : sequence of label maps
        sample_weight : array-like of shape (n_images,), optional

        Returns
        -------
        float
        """
        check_is_fitted(self, "label_codec_")
        return get_scorer("mean_iou")(self, X, y, sample_weight)

    def _predict_one(self, item: Any, name: str) -> np.ndarray:
        picture, indices = self._label_image(item, name)
        if picture.valid is not None and self.ignore_label_ is not None:
            indices = np.where(picture.valid, indices, np.int16(-1))
        return self.label_codec_.decode(indices)

    def _predict_proba_one(self, item: Any, name: str) -> np.ndarray:
        picture, probabilities = self._weigh_classes(item, name)
        height, width = picture.pixels.shape[:2]
        check_fits_in_memory(
            4 * height * width * len(self.classes_),
            f"The probabilities of {name}",
            "Call predict or predict_uncertainty instead, or cut the image into tiles.",
        )
        return resize_map(probabilities, (height, width))

    def _predict_uncertainty_one(self, item: Any, name: str) -> np.ndarray:
        picture, probabilities = self._weigh_classes(item, name)
        uncertainty = 1 - upsampled_best(probabilities, picture.pixels.shape[:2])[1]
        if picture.valid is not None:
            uncertainty[~picture.valid] = 1
        return uncertainty.clip(0, 1, out=uncertainty)
