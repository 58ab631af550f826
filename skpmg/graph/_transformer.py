"""The scikit-learn face of the graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import TransformerMixin
from sklearn.callback import with_callbacks
from sklearn.utils.validation import check_is_fitted

from skpmg._cache import fingerprint
from skpmg._estimator import FitProgress, ImageEstimator
from skpmg._parallel import single_threaded
from skpmg._parameters import check_choice, check_integer, check_real
from skpmg._resources import check_fits_in_memory
from skpmg._store import Store
from skpmg.graph._export import match_shares, sparse_graph
from skpmg.graph._field import Catalog, MatchField
from skpmg.graph._graph import Levels, Workers
from skpmg.graph._index import Index, Step
from skpmg.graph._intake import Intake, read_entry, read_sample
from skpmg.graph._pyramid import Extractor
from skpmg.graph._settings import check_parameters, empty_index
from skpmg.inputs import ImageFormat, check_images, describe

_BYTES_PER_MATCH = 6
_PYRAMID_GROWTH = 2  # all levels together, over the finest


class PatchMatchGraphTransformer(TransformerMixin, ImageEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Find, for each patch of an image, its k nearest patches in a library of images.

    `fit` builds the PatchMatchGraph of Gould and Zhang (2012) over the library. `transform` matches
    images against it, each on its own. An image of the library never matches itself or its group.

    Parameters
    ----------
    n_neighbors : int, default=10
        The k of equation 2. A patch has at most one match in each library image.
    patch_size : "auto", int or (int, int), default="auto"
        Height and width, in cells of the feature map. "auto" is 8 for pixel features, and at
        least 2 for coarser maps.
    metric : {"sad", "ssd"}, default="sad"
    features : {"auto", "lab_edge_row", "raw"}, transformer or callable, default="auto"
        "lab_edge_row" is the paper's five channels and "raw" the input's own. "auto" is colour and
        edge strength, with the row only if the images share a top and a bottom. A transformer or
        a function maps uint8 ``(H, W, C)`` images to ``(h, w, c)`` maps of any resolution.
    scale : float, optional
        One factor from every image to its finest level; for micrographs and maps.
    max_size : int, optional
        A cap on the long side of each finest level; for photos. With neither this nor `scale`,
        the size is chosen from the images.
    min_size : int, default=32
        The least short side of a coarser level, in pixels. Levels shrink by √2.
    stride : "auto" or int, default="auto"
        The spacing of the patches that get matches; 1 is the paper's dense graph. Matches point
        anywhere. "auto" is half the patch.
    flips : {"horizontal", "vertical", "both", None}, default="horizontal"
    init : {"tree", "random"}, default="tree"
    moves : tuple of str, default=("propagation", "local", "inverse", "forward")
        May also hold "random" (decaying random search) and "exhaustive".
    max_iter : int, default=10
    tol : float, default=0.03
        Stop after an iteration that lowers the mean cost by less than this share.
    flat_neighbors : int, optional
        A lower degree k_u for flat patches, which saves time on them.
    flat_threshold : float, optional
        A patch is flat if no channel varies by more than this within it; 12 if not given.
    intensity_range : "auto", (low, high) or one pair for each band, default="auto"
        The values that map to 0–255.
    ignore_label : int or None, default=-1
        The void value in the `y` given to `fit`, besides negative ones; in colour-coded masks, 0
        is black. In a pipeline on scribbles, give it the predictor's value. With None, nothing
        is void.
    shard_size : int, optional
        Split the library into shards of this many images. Each has a graph of its own, and an
        image is searched in all of them.
    storage : path, optional
        A folder for working files that hold the library, the graph and the fields in place of
        memory. The files last as long as the arrays in them; `skpmg.save` keeps a model.
    memory : path or joblib.Memory, optional
        A cache for the graph and for each image's matches.
    n_jobs : int, optional
        Threads. They do not change the result.
    random_state : int, RandomState or None, default=0
    verbose : int, default=0
        Show progress bars.

    Attributes
    ----------
    library_ : Catalog
        The ids and groups of the library's images.
    objective_ : ndarray of shape (`n_iter_` + 1,)
        The mean cost of the searched matches after initialisation and after each iteration of
        the latest search.
    n_iter_ : int
    patch_size_ : (int, int)
    stride_ : int

    Examples
    --------
    >>> from skpmg import PatchMatchGraphTransformer
    >>> from skpmg.datasets import make_scenes
    >>> X, _ = make_scenes(6, shape=(48, 64))
    >>> graph = PatchMatchGraphTransformer(n_neighbors=3, stride=1).fit(X[:5])
    >>> (field,) = graph.transform(X[5:])
    >>> field.levels[0].cost.shape
    (41, 57, 3)
    """

    index_: Index
    __metadata_request__partial_fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        patch_size: Any = "auto",
        metric: str = "sad",
        features: Any = "auto",
        scale: float | None = None,
        max_size: int | None = None,
        min_size: int = 32,
        stride: int | str = "auto",
        flips: str | None = "horizontal",
        init: str = "tree",
        moves: Sequence[str] = ("propagation", "local", "inverse", "forward"),
        max_iter: int = 10,
        tol: float = 0.03,
        flat_neighbors: int | None = None,
        flat_threshold: float | None = None,
        intensity_range: Any = "auto",
        ignore_label: int | None = -1,
        shard_size: int | None = None,
        storage: Any = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.patch_size = patch_size
        self.metric = metric
        self.features = features
        self.scale = scale
        self.max_size = max_size
        self.min_size = min_size
        self.stride = stride
        self.flips = flips
        self.init = init
        self.moves = moves
        self.max_iter = max_iter
        self.tol = tol
        self.flat_neighbors = flat_neighbors
        self.flat_threshold = flat_threshold
        self.intensity_range = intensity_range
        self.ignore_label = ignore_label
        self.shard_size = shard_size
        self.storage = storage
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Build the library and its graph.

        Parameters
        ----------
        X : sequence of images
        y : sequence of label maps or None, optional
            Only says where labels are, since votes need matches there. An image without labels
            is left out of the library, and one that is mostly void is matched only at its labels.
        groups : array-like of shape (n_images,), optional
            Images of one group never match each other. By default, near copies form groups.

        Returns
        -------
        self
        """
        with self._fitting(X, y, None) as progress:
            check_parameters(self)
            intake = Intake.check(X, y, groups, self.ignore_label)
            self._build(intake, self._format_of(intake), progress)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> list[MatchField]:
        """Return ``fit(X, y, groups).transform(X)``: each image's matches in the others."""
        return self.fit(X, y, groups).transform(X)

    def transform(self, X: Any) -> list[MatchField]:
        """Match each image against the library.

        Parameters
        ----------
        X : sequence of images

        Returns
        -------
        list of MatchField
        """
        check_is_fitted(self, "index_")
        self._check_common_parameters()
        sources, workers = check_images(X), self._workers()
        fields: list[MatchField] = []
        for field in self._each(_match, sources, workers):
            if not fields and self.storage is None:
                self._check_size(len(sources) * _count_bytes(field), "The match fields")
            fields.append(_kept_in(field, self.library_, workers.store))
        return fields

    @with_callbacks
    def partial_fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Add images to the library. The old images gain matches into them.

        The parameters are those of `fit`. Settings that were chosen from the first images stay.
        """
        with self._fitting(X, y, None) as progress:
            check_parameters(self)
            intake = Intake.check(X, y, groups, self.ignore_label)
            if hasattr(self, "index_"):
                self._check_parameters_unchanged()
                self._extend(intake, progress)
            else:
                self._build(intake, self._format_of(intake), progress)
        return self

    def remove(self, X: Any) -> Self:
        """Take images out of the library, and find other matches for those that pointed to them.

        Parameters
        ----------
        X : sequence of images, of their ids or of their positions in the library
            An image or an id stands for all its copies. Later images move up.

        Returns
        -------
        self
        """
        check_is_fitted(self, "index_")
        positions = {position for found in self._locate(X) for position in found}
        if len(positions) == len(self.library_):
            raise ValueError("That would remove every image of the library. Call fit instead.")
        if positions:
            with single_threaded():
                self.index_ = self.index_.without(positions, self._workers(), _run_step)
        return self

    def refine(self, max_iter: int | None = None, tol: float | None = None) -> Self:
        """Search on, with every move at full effort, to improve the library's graph.

        Parameters
        ----------
        max_iter, tol : optional
            When to stop; by default as in `fit`.

        Returns
        -------
        self
        """
        check_is_fitted(self, "index_")
        max_iter = self.max_iter if max_iter is None else max_iter
        tol = self.tol if tol is None else tol
        check_integer("max_iter", max_iter, 0)
        check_real("tol", tol)
        self.index_ = self.index_.refined(max_iter, tol, self._workers(), _run_step)
        return self

    def kneighbors_graph(self, X: Any = None, mode: str = "connectivity") -> csr_array:
        """Return the matches as a sparse matrix from patches to library patches.

        Patches are those at the stride, numbered by image, then level, then row, then column. A
        match that lies between them counts for the nearest.

        Parameters
        ----------
        X : sequence of images, optional
            By default the library itself, which gives a square matrix.
        mode : {"connectivity", "distance"}
            Store ones, or costs. A cost of 0 is stored explicitly.

        Returns
        -------
        csr_array of shape (n_patches, n_library_patches)
        """
        check_choice("mode", mode, ("connectivity", "distance"))
        levels = (level for levels in self._matches(X) for level in levels)
        return sparse_graph(levels, self.library_, mode == "distance")

    def image_similarity(self, X: Any = None) -> np.ndarray:
        """Return the share of each image's matches, weighted by 1/r², in each library image.

        Parameters
        ----------
        X : sequence of images, optional
            By default the library itself. Images of one group have no matches in each other, so
            their similarity is 0; `find_duplicates` lists those that were grouped as near copies.

        Returns
        -------
        float32 ndarray of shape (n_images, n_library_images)
        """
        return np.array([match_shares(levels, self.library_) for levels in self._matches(X)])

    def find_duplicates(self) -> list[tuple[int, int]]:
        """Find library images that are resized, recompressed, mirrored or overlapping copies.

        Returns
        -------
        list of (int, int)
            Sorted pairs ``i < j`` of positions in the library.
        """
        check_is_fitted(self, "index_")
        with single_threaded():
            return self.index_.duplicates()

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept the default output, for ``Pipeline.set_output``; fields do not fit in a table."""
        check_choice("transform", transform, (None, "default"))
        return self

    @property
    def library_(self) -> Catalog:
        return self.index_.catalog

    @property
    def objective_(self) -> np.ndarray:
        return np.array(self.index_.objective)

    @property
    def n_iter_(self) -> int:
        return len(self.index_.objective) - 1

    @property
    def patch_size_(self) -> tuple[int, int]:
        return self.index_.extractor.patch

    @property
    def stride_(self) -> int:
        return self.index_.settings.stride

    def _workers(self) -> Workers:
        return Workers(Store(self.storage), self.n_jobs, bool(self.verbose))

    def _format_of(self, intake: Intake) -> ImageFormat:
        return ImageFormat.from_images(intake.sources, self.intensity_range, intake.names)

    def _build(
        self, intake: Intake, image_format: ImageFormat, progress: FitProgress | None = None
    ) -> None:
        """Fit to checked inputs."""
        sample = read_sample(intake, image_format)
        names = [intake.names[position] for position in sample]
        pixels = [picture.pixels for picture in sample.values()]
        if self.scale is not None and self.scale > 1:
            # The sample's pyramids are built before the graph's size is known.
            size = _PYRAMID_GROWTH * sum(image.size for image in pixels) * self.scale * self.scale
            check_fits_in_memory(size, "The enlarged images", "Pass a smaller scale.")
        extractor, pyramids = Extractor.fit(self, pixels, names, len(intake.sources))
        index = empty_index(self, extractor, pyramids, self._draw_seed())
        cells = np.mean([sum(level[..., 0].size for level in p.levels) for p in pyramids])
        # While an iteration runs, the old graph and the new one both exist.
        per_cell = 2 * _BYTES_PER_MATCH * self.n_neighbors / index.settings.spacing**2
        if self.storage is None:
            self._check_size(
                len(intake.sources) * cells * (index.shape.channels + per_cell), "The graph"
            )
        known = {i: (picture, p) for (i, picture), p in zip(sample.items(), pyramids, strict=True)}
        index = self._added(index, intake, image_format, progress, known)
        if not index.graphs:
            raise ValueError("No image has a labelled pixel, so the library would be empty.")
        self.index_ = index
        self.image_format_ = image_format
        self.fitted_params_ = self._spell_parameters()

    def _extend(self, intake: Intake, progress: FitProgress | None = None) -> None:
        self.index_ = self._added(self.index_, intake, self.image_format_, progress, {})

    def _added(
        self,
        index: Index,
        intake: Intake,
        image_format: ImageFormat,
        progress: FitProgress | None,
        known: dict[int, Any],
    ) -> Index:
        workers = self._workers()
        ready = [known.get(position) for position in range(len(intake.sources))]
        columns = intake.sources, intake.names, intake.regions, ready
        shared = replace(index, graphs=()), image_format
        entries = workers.map(read_entry, shared, *columns, title="Reading")
        named = (pair for pair in zip(entries, intake.groups, strict=True) if pair[0] is not None)
        if progress is None:
            return index.added(named, workers, self.memory, _run_step)
        # A search that a callback ends early must not pass for the whole one in any cache.
        memory = None if progress.may_stop else self.memory
        index = index.added(named, workers, memory, _step_of(progress))
        if progress.should_stop:
            index = replace(index, history=fingerprint(index.history, index.objective))
        return index

    def _check_size(self, n_bytes: float, what: str) -> None:
        advice = "Pass storage=, a larger stride, a smaller scale or fewer n_neighbors."
        check_fits_in_memory(n_bytes, what, advice)

    def _each(self, function: Any, sources: list[Any], workers: Workers) -> Iterator[Any]:
        names = [describe(source, index) for index, source in enumerate(sources)]
        shared = self.index_, self.image_format_, self.memory
        return workers.map(function, shared, sources, names, title="Matching")

    def _matches(self, X: Any) -> Iterator[Levels]:
        check_is_fitted(self, "index_")
        if X is None:
            positions = range(len(self.library_))
            return self._workers().map(_match_member, (self.index_,), positions, title="Matching")
        fields = self._each(_match, check_images(X), self._workers())
        return ([level.matches for level in field.levels] for field in fields)

    def _locate(self, X: Any) -> Iterator[list[int]]:
        """Yield the library positions of each image, field, id or position."""
        catalog = self.library_
        if isinstance(X, Integral | str):
            raise ValueError(f"X must be a list of images, ids or positions; got {X!r}. Pass [X].")
        X = list(X) if isinstance(X, Iterator) else X
        are_numbers = all(isinstance(item, Integral) for item in X)
        for index, item in enumerate(X if are_numbers else check_images(X, allow=MatchField)):
            if are_numbers:
                check_integer("A position in the library", item, 0, len(catalog) - 1)
                yield [int(item)]
                continue
            name = describe(item, index)
            if isinstance(item, MatchField):
                item = item.image_id
            elif not (isinstance(item, str) and item in catalog.positions):
                item = self.image_format_.convert(item, name).id
            if item not in catalog.positions:
                raise ValueError(f"{name} is not in the library.")
            yield catalog.positions[item]


def _run_step(work: Callable[[], None]) -> bool:
    work()
    return False


def _step_of(progress: FitProgress) -> Step:
    def step(work: Callable[[], None]) -> bool:
        with progress.step("iteration"):
            work()
        return progress.should_stop

    return step


def _match(
    index: Index, image_format: ImageFormat, memory: Any, source: Any, name: str
) -> MatchField:
    return index.field(image_format.convert(source, name), name, memory)


def _match_member(index: Index, position: int) -> Levels:
    return index.search(index.pyramid(position), index.catalog.ids[position], position)


def _count_bytes(field: MatchField) -> int:
    return field.image.size + sum(
        _BYTES_PER_MATCH * level.matches.words.size for level in field.levels
    )


def _kept_in(field: MatchField, catalog: Catalog, store: Store) -> MatchField:
    """Move a field to the store, and part it from the user's array, which may change later."""
    pixels = field.image.copy() if store.folder is None else store.keep(field.image)
    picture = replace(field.picture, pixels=pixels)
    levels = tuple(
        replace(
            level,
            pixels=pixels
            if np.may_share_memory(level.pixels, field.image)
            else store.keep(level.pixels),
            matches=level.matches.kept_in(store),
            library=catalog,
        )
        for level in field.levels
    )
    return replace(field, picture=picture, levels=levels, library=catalog)
