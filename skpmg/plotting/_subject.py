"""From what users pass to what displays draw: pipelines and searches unwrapped, images decoded."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skpmg._steps import flatten_steps
from skpmg.graph import MatchField, PatchMatchGraphTransformer
from skpmg.inputs import ImageFormat, Picture, check_images, describe


def read_pixels(image: Any, image_format: ImageFormat | None = None) -> np.ndarray:
    """Return the uint8 ``(H, W, C)`` pixels of an image or a field."""
    (item,) = check_images([image], allow=MatchField)
    if isinstance(item, MatchField):
        return item.image
    return (image_format or ImageFormat.from_images([item])).convert(item, describe(item, 0)).pixels


def fitted_steps(estimator: Any) -> list[Any]:
    check_is_fitted(estimator)
    return flatten_steps(estimator)


def find_graph(steps: list[Any]) -> PatchMatchGraphTransformer | None:
    """Return the graph among a pipeline's steps, or inside its predictor."""
    transfer = getattr(steps[-1], "unary_", steps[-1])
    for step in (*steps, getattr(transfer, "matcher_", None)):
        if isinstance(step, PatchMatchGraphTransformer):
            return step
    return None


class Subject(NamedTuple):
    """An estimator's last step, and one image as that step takes it."""

    steps: list[Any]
    item: Any

    @classmethod
    def of(cls, estimator: Any, image: Any) -> "Subject":
        steps, items = fitted_steps(estimator), check_images([image], allow=MatchField)
        for step in steps[:-1]:
            items = step.transform(items)
        return cls(steps, items[0])

    @property
    def pixels(self) -> np.ndarray:
        return read_pixels(self.item, getattr(self.steps[-1], "image_format_", None))

    @property
    def palette(self) -> dict[int, np.ndarray]:
        """The colour of each class in the training masks, if they had colours."""
        palette = getattr(self.steps[-1], "palette_", None) or {}
        return {label: np.divide(color, 255) for color, label in reversed(palette.items())}

    @property
    def library_format(self) -> ImageFormat | None:
        graph = find_graph(self.steps)
        return None if graph is None else graph.image_format_

    def method(self, name: str, owner: str) -> Any:
        if not hasattr(self.steps[-1], name):
            kind = type(self.steps[-1]).__name__
            raise TypeError(f"{kind} has no {name}, which this display needs. Pass {owner}.")
        return getattr(self.steps[-1], name)

    def field(self) -> MatchField:
        if isinstance(self.item, MatchField):
            return self.item
        if (graph := find_graph(self.steps)) is None:
            raise TypeError(
                f"This {type(self.steps[-1]).__name__} holds no graph. Pass a fitted "
                "PatchMatchGraphTransformer, or an estimator that matches images with one."
            )
        return graph.transform([self.item])[0]


class Library:
    """The training images, which a graph does not keep. They are decoded one at a time."""

    def __init__(self, images: Any, image_format: ImageFormat | None) -> None:
        self.items = check_images(images, allow=MatchField)
        sources = [item for item in self.items if not isinstance(item, MatchField)]
        self.format = image_format or (ImageFormat.from_images(sources) if sources else None)

    def find(self, guesses: dict[str, int]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the pixels of the images with these ids, looking first where each should be."""
        wanted = set(guesses)
        likely = [position for position in guesses.values() if position < len(self.items)]
        for position in dict.fromkeys([*likely, *range(len(self.items))]):
            if not wanted:
                return
            picture = self._read(position)
            if picture.id in wanted:
                wanted.remove(picture.id)
                yield picture.id, picture.pixels
        if wanted:
            raise ValueError(
                f"library lacks {len(wanted)} of the images that the matches point into. Pass "
                "all the images that were given to fit and partial_fit."
            )

    def _read(self, position: int) -> Picture:
        item = self.items[position]
        if isinstance(item, MatchField):
            return item.picture
        assert self.format is not None
        return self.format.convert(item, describe(item, position))


def mirrored(values: np.ndarray, flip: int) -> np.ndarray:
    return values[:: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
