"""The default unary: two small networks, the second trained on the first's out-of-fold answers.

The first reads votes, visual words and scene context on a coarse grid. The second sharpens its
answer on a fine grid, with the pixels' own detail and what the first said of their surroundings.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from skpmg._maps import resize_map
from skpmg._parallel import parallel_map
from skpmg.features._pooling import colour_steps, pool_within_edges
from skpmg.transfer._appearance import Appearance, Look
from skpmg.transfer._columns import restore
from skpmg.transfer._course import Course, Mirroring, Rows
from skpmg.transfer._layout import Layout
from skpmg.transfer._network import Network, Schedule, softmax, statistics
from skpmg.transfer._scene import SceneModel
from skpmg.transfer._unary import best_tilt
from skpmg.transfer._view import View

_THIN_REGIONS = 16  # pixels across, below which the grids are twice as fine
_MOST_PIXELS, _MOST_IMAGES = 180_000_000, 3000  # that the networks learn from
_SHARPENING_PIXELS = 12_000_000
# A set with fewer pixels than this is filled up with mirror images.
_FLIPPED_PIXELS, _FLIPPED_PIXELS_PER_IMAGE, _MOST_FLIPPED_PIXELS = 4_000_000, 150_000, 50_000_000
_DICTIONARY_PIXELS = 2_000_000
_COARSE_ROWS, _FINE_ROWS, _LEAST_ROWS = 600_000, 200_000, 120_000
_SNAP_REACH, _SNAP_CONTRAST = 8, 0.4
_N_ANSWERS = 4  # the first stage's: as it is, pooled at two reaches, and snapped to fine edges
_FLOOR = np.float32(1e-3)


class Evidence(NamedTuple):
    image_id: str
    look: Look
    maps: list[np.ndarray]  # on the coarse grid
    details: list[np.ndarray]
    vectors: list[np.ndarray]  # for the scene model


@dataclass(frozen=True, eq=False)
class CoarseStage:
    appearance: Appearance
    layout: Layout
    classes: np.ndarray  # those that it knows, among the voters'
    scene: SceneModel | None = None
    networks: tuple[Network, ...] = ()  # one without each fold
    folds: dict[str, int] | None = None  # of the images that it learnt from
    unseen: np.ndarray | None = None  # (n_folds, n_classes): 1 where a network never met a class

    @classmethod
    def fit(cls, course: Course, layout: Layout) -> "CoarseStage":
        unit = 1 if course.resolution.region_width < _THIN_REGIONS else 2
        tiles = course.pixel_sample(_DICTIONARY_PIXELS)
        self = cls(Appearance.fit(tiles, unit, course.seed), layout, np.arange(course.n_classes))
        chosen = course.spread(_MOST_PIXELS, _MOST_IMAGES)
        flips, n_rows = _plan(course, chosen, layout, unit, _COARSE_ROWS)
        rows = course.sample(self._describe_for_training, n_rows, chosen, flips, halved=True)
        vectors, shares = zip(*rows.notes, strict=True)
        scene = SceneModel.fit(
            vectors,
            np.array(shares),
            course.groups[rows.tile_images],
            [course.examples[i].id for i in rows.tile_images],
        )
        if scene is not None:
            rows = rows.with_tile_columns(scene.held_out)
        schedule = Schedule((128,), _count_steps(rows), dropout=0.25, blackout=0.15, decay=1.0)
        networks = _train_folds(course, rows, range(course.n_folds), schedule, has_skip=False)
        folds = course.image_folds
        by_id = None if folds is None else {course.examples[i].id: int(folds[i]) for i in chosen}
        met = [
            np.bincount(rows.labels[rows.folds != fold], minlength=course.n_classes)
            for fold in range(course.n_folds)
        ]
        unseen = np.equal(met, 0).astype(np.float32)
        return replace(self, scene=scene, networks=networks, folds=by_id, unseen=unseen)

    def evidence(self, view: View) -> Evidence:
        look = Look(view.pixels, self.appearance.unit)
        maps, details, vectors = self.appearance.describe(look)
        votes = [view.votes(levels, look.coarse) for levels in (slice(2), slice(2, None))]
        maps.append(np.sqrt(np.dstack([part[..., self.classes] for part in votes])))
        if self.layout.has_places:
            position = view.position(look.coarse)
            maps.append(np.dstack([position, np.abs(position)]))
        if (embedding := view.embedding(look.coarse)) is not None:
            maps.append(embedding)
            vectors += [embedding.mean(axis=(0, 1))] * len(vectors)
        return Evidence(view.field.image_id, look, maps, details, vectors)

    def probabilities(self, evidence: Evidence, folds: np.ndarray | int | None) -> np.ndarray:
        """Use the network of one fold, those of a map of folds, or the mean of all."""
        maps, shape = evidence.maps, evidence.look.coarse
        if self.scene is not None:
            maps = [*maps, self.scene.scores(evidence.vectors, evidence.image_id)[None, None]]
        inputs = self.networks[0].standardized(maps)
        used = range(len(self.networks)) if folds is None else np.unique(folds).tolist()
        parts = np.array([softmax(self.networks[fold].logits(inputs, shape)) for fold in used])
        if folds is None:
            # A network stands aside as far as the others see a class that it never met.
            assert self.unseen is not None
            shares = 1.001 - np.tensordot(self.unseen, parts.max(axis=0), (1, 2)).clip(max=1)
        else:
            shares = np.equal.outer(used, np.broadcast_to(folds, shape)).astype(np.float32)
        return np.einsum("fhw,fhwc->hwc", shares / shares.sum(axis=0), parts)

    def _describe_for_training(
        self, course: Course, index: int, view: View, labels: np.ndarray
    ) -> Any:
        evidence = self.evidence(view)
        counts = np.bincount(labels.ravel() + 1, minlength=course.n_classes + 1)[1:]
        return evidence.maps, (evidence.vectors, counts / counts.sum())


@dataclass(frozen=True, eq=False)
class StackedUnary:
    coarse: CoarseStage
    n_classes: int
    networks: tuple[Network, ...] = ()  # one without each fold, then one on everything
    blend: np.ndarray | None = None  # the weights of the first stage's four maps and of the network
    offsets: np.ndarray | None = None  # undo the oversampling of rare classes
    tilt: np.ndarray | None = None

    @classmethod
    def fit(
        cls, course: Course, previous: tuple["StackedUnary", np.ndarray] | None
    ) -> "StackedUnary":
        """Train both stages; or, given a fitted unary and where its classes moved, the second."""
        if previous is None:
            coarse = CoarseStage.fit(course, Layout.fit(course))
        else:
            coarse = replace(previous[0].coarse, classes=previous[1][previous[0].coarse.classes])
        self = cls(coarse, course.n_classes)
        chosen = course.spread(_SHARPENING_PIXELS, _MOST_IMAGES)
        flips, n_rows = _plan(course, chosen, coarse.layout, coarse.appearance.unit, _FINE_ROWS)
        if course.area(chosen) * 2 > _SHARPENING_PIXELS:
            flips = flips._replace(n_copies=1)
        rows = course.sample(self._describe_for_training, n_rows, chosen, flips, halved=True)
        schedule = Schedule((64,), _count_steps(rows), dropout=0.1, blackout=0.05, decay=0.3)
        networks = _train_folds(course, rows, range(course.n_folds + 1), schedule, has_skip=True)

        sample = slice(None, None, len(rows.labels) // 40_000 + 1)
        values = restore(rows.values[sample])
        labels, folds = rows.labels[sample], rows.folds[sample]
        logits = np.zeros((len(labels), course.n_classes), np.float32)
        for fold in np.unique(folds):
            part = values[None, folds == fold]
            logits[folds == fold] = networks[fold].scores([part], part.shape)[0]
        experts = np.array(
            [*np.split(values[:, : _N_ANSWERS * course.n_classes], _N_ANSWERS, axis=1), logits]
        )
        # A class that lies in one fold is the one answer that its networks never give, which
        # negative weights would learn.
        is_taught = np.bincount(np.unique([labels, folds], axis=1)[0])[labels] > 1
        blend = _best_blend(experts[:, is_taught], labels[is_taught])
        offsets = np.where(course.counts, -np.log(rows.rates), -30).astype(np.float32)
        blended = np.tensordot(blend, experts, 1) + offsets
        tilt = best_tilt(blended, labels, 1 / rows.rates[labels], course.counts)
        return cls(coarse, course.n_classes, networks, blend, offsets, tilt)

    def probabilities(self, view: View, fold: int | None = None) -> np.ndarray:
        assert self.blend is not None
        if self not in view.notes:
            view.notes[self] = self.coarse.evidence(view)
        evidence = view.notes[self]
        maps, shape = self._describe(view, evidence, self._own_fold(view, fold)), evidence.look.fine
        first, near, wide, snapped = (
            w * part for w, part in zip(self.blend[:-1], maps, strict=False)
        )
        logits = self.blend[-1] * self.networks[-1 if fold is None else fold].scores(maps, shape)
        logits += snapped
        logits += resize_map(first + near + wide + self.offsets, shape)
        return softmax(logits)

    def _own_fold(self, view: View, fold: Any) -> Any:
        """The coarse stage may be older than the folds, and then goes by those it knew."""
        if fold is None or self.coarse.folds is None:
            return fold if fold is None or np.max(fold) < len(self.coarse.networks) else None
        return self.coarse.folds.get(view.field.image_id)

    def _describe(self, view: View, evidence: Evidence, folds: Any) -> list[np.ndarray]:
        look = evidence.look
        first = np.zeros((*look.coarse, self.n_classes), np.float32)
        first[..., self.coarse.classes] = self.coarse.probabilities(evidence, folds)
        extra = []
        if len(self.coarse.classes) < self.n_classes:
            # The coarse stage cannot speak for a class that came after it. Votes answer for that
            # class, and the network sees them and the coarse stage's own inputs.
            later = view.votes(shape=look.coarse)
            extra = [np.sqrt(later), *evidence.maps[2:]]
            later[..., self.coarse.classes] = 0
            first = first * (1 - later.sum(axis=2, keepdims=True)).clip(0) + later
        fine = resize_map(first, look.fine)
        steps = colour_steps(look.filters[..., : look.bands.shape[2]])
        snapped = pool_within_edges(fine, steps, _SNAP_REACH, _SNAP_CONTRAST)
        answers = [np.log(part + _FLOOR) for part in (first, *look.pooled(first), snapped)]
        maps = [*answers, look.filters, *evidence.details, *evidence.maps[:2]]
        if self.coarse.layout.has_places:
            maps.append(view.position(look.coarse))
        return maps + extra

    def _describe_for_training(
        self, course: Course, index: int, view: View, labels: np.ndarray
    ) -> Any:
        evidence = self.coarse.evidence(view)
        folds = self._own_fold(view, course.folds(index, view, evidence.look.coarse))
        return self._describe(view, evidence, folds), None


def _plan(
    course: Course, chosen: list[int], layout: Layout, unit: int, most_rows: int
) -> tuple[Mirroring, int]:
    """Return the mirror images to train on, and how many pixels to draw."""
    budget = min(_FLIPPED_PIXELS + _FLIPPED_PIXELS_PER_IMAGE * len(chosen), _MOST_FLIPPED_PIXELS)
    n_copies = int(np.clip(budget * unit**2 // 4 // course.area(chosen), 1, len(layout.flips)))
    labelled = n_copies * sum(int(course.examples[index].counts.sum()) for index in chosen)
    # Neighbouring pixels repeat each other, but a few scribbles are all needed.
    n_rows = max(labelled / 128, min(labelled / (4 * unit**2), _LEAST_ROWS), min(labelled, 4000))
    return Mirroring(layout.flips, n_copies), int(min(n_rows, most_rows))


def _count_steps(rows: Rows) -> int:
    return max(len(rows.labels) // 128, 80)


def _train_folds(
    course: Course, rows: Rows, folds: range, schedule: Schedule, has_skip: bool
) -> tuple[Network, ...]:
    sizes = *schedule.hidden, course.n_classes
    mean, gain = statistics(rows.values)
    if has_skip:
        # The widely pooled answers would let the network recognise each training image.
        gain[course.n_classes : 3 * course.n_classes] = 0
    shared = rows, (mean, gain), sizes, schedule, has_skip, course.seed
    title = "Training" if course.verbose else ""
    return tuple(
        parallel_map(_train_without, folds, shared=shared, n_jobs=course.n_jobs, title=title)
    )


def _train_without(
    rows: Rows, scaling: Any, sizes: Any, schedule: Schedule, has_skip: bool, seed: int, fold: int
) -> Network:
    kept = np.flatnonzero(rows.folds != fold)
    kept = kept if len(kept) else np.arange(len(rows.folds))
    network = Network.start(scaling[0], scaling[1], sizes, has_skip, seed + fold)
    return network.trained(rows.values, rows.labels, kept, rows.blocks, schedule, seed + fold)


def _best_blend(experts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weigh ``(n_experts, n, n_classes)`` logits so that their sum is calibrated."""
    truth, even = (np.arange(len(labels)), labels), np.full(len(experts), 1 / len(experts))
    if not len(labels):
        return even.astype(np.float32)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        errors = softmax(np.tensordot(weights.astype(np.float32), experts, 1))
        value = -np.log(errors[truth], dtype=np.float64).mean()
        errors[truth] -= 1
        slope = experts.reshape(len(experts), -1) @ errors.ravel() / len(labels)
        # The pull towards equal weights decides where the labels cannot.
        return value + 1e-3 * np.square(weights - even).sum(), slope + 2e-3 * (weights - even)

    found = minimize(loss, even, jac=True, method="L-BFGS-B", options={"maxiter": 20})
    return found.x.astype(np.float32)
