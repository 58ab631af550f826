import numpy as np
import pytest

from skpmg import PatchMatchGraphTransformer
from tests.graph import naive

MOVES = ("propagation", "random", "local", "inverse", "forward", "exhaustive")
# Each patch shape compiles its own kernels, so the shapes are listed and all else is drawn.
SHAPES = [
    ((8, 8), 3, "sad", "lab_edge_row"),
    ((3, 5), 1, "ssd", "raw"),
    ((7, 4), 3, "sad", "raw"),
    ((9, 11), 8, "ssd", "raw"),
    ((1, 1), 3, "sad", "auto"),
]


def features_of(fields):
    return [[level.features for level in field.levels] for field in fields]


def mean_cost(fields):
    return np.concatenate([level.cost.ravel() for f in fields for level in f.levels]).mean()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("patch", "channels", "metric", "features"), SHAPES)
def test_constraints_hold_and_costs_are_true(patch, channels, metric, features, seed):
    random = np.random.default_rng([seed, *patch])
    images = naive.textures(7, (18, 22), channels, seed)
    groups = np.array([0, 0, 1, 2, 3, 3])
    k, flips = int(random.integers(1, 7)), [None, "horizontal", "vertical", "both"][seed]
    graph = PatchMatchGraphTransformer(
        k,
        patch_size=patch,
        metric=metric,
        features=features,
        min_size=12,
        stride=int(random.integers(1, 4)),
        flips=flips,
        init=["tree", "random"][random.integers(2)],
        moves=tuple(move for move in MOVES if random.random() < 0.7),
        max_iter=5,
        tol=0,
    )
    fields = graph.fit(images[:6], groups=groups).transform(images)
    library = features_of(fields)
    assert (np.diff(graph.objective_) <= 0).all()
    for own, field in enumerate(fields):
        allowed = set(np.flatnonzero(groups != groups[own]) if own < 6 else range(6))
        for level in field.levels:
            degree, found, values = min(k, len(allowed)), level.image_index, level.features
            assert (found[..., degree:] == -1).all()
            assert np.isinf(level.cost[..., degree:]).all()
            assert set(found[..., :degree].ravel()) <= allowed
            assert (np.diff(np.sort(found[..., :degree])) > 0).all()
            assert (np.diff(level.cost[..., :degree]) >= 0).all()
            for (r, c), _, cost, image, depth, row, col, flip in list(naive.matches_of(level))[::5]:
                target = library[image][depth][row : row + patch[0], col : col + patch[1]]
                assert target.shape[:2] == patch
                assert flip in naive.FLIPS[flips]
                source = values[r : r + patch[0], c : c + patch[1]]
                assert cost == naive.cost(source, naive.flipped(target, flip), metric)


@pytest.mark.parametrize(("settings", "most"), [({}, 1.08), ({"moves": MOVES, "tol": 0}, 1.01)])
def test_search_comes_close_to_exact(settings, most):
    images = naive.textures(13)
    graph = PatchMatchGraphTransformer(6, features="lab_edge_row", stride=1, **settings)
    fields = graph.fit(images[:12]).transform(images)
    library, random = features_of(fields[:12]), np.random.default_rng(0)
    for own in (0, 12):
        level, ours, exact = fields[own].levels[0], 0, 0
        for r, c in random.integers(17, size=(25, 2)):
            best = naive.exact_costs(
                level.features[r : r + 8, c : c + 8], library, "horizontal", "sad"
            )
            ours += level.cost[r, c].sum()
            exact += np.sort(best[np.arange(12) != own])[:6].sum()
        assert exact <= ours <= most * exact


@pytest.mark.parametrize("move", MOVES)
def test_each_move_alone_lowers_the_objective(move):
    settings = {"features": "lab_edge_row", "init": "random", "max_iter": 3, "tol": 0}
    graph = PatchMatchGraphTransformer(3, moves=(move,), **settings).fit(naive.textures(6))
    idle = PatchMatchGraphTransformer(3, moves=(), **settings).fit(naive.textures(6))
    assert graph.objective_[-1] < graph.objective_[0] == idle.objective_[0] == idle.objective_[-1]


def test_local_search_ends_in_local_minima():
    graph = PatchMatchGraphTransformer(
        2, features="lab_edge_row", init="random", moves=("local",), max_iter=30, tol=0
    )
    fields = graph.fit_transform(naive.textures(3))
    library = features_of(fields)
    for (r, c), _, cost, image, _, row, col, flip in naive.matches_of(fields[0].levels[0]):
        for y, x in ((row - 1, col), (row + 1, col), (row, col - 1), (row, col + 1)):
            target = library[image][0][max(y, 0) : y + 8, max(x, 0) : x + 8]
            if target.shape[:2] == (8, 8):
                source = library[0][0][r : r + 8, c : c + 8]
                assert naive.cost(source, naive.flipped(target, flip), "sad") >= cost


@pytest.mark.parametrize("move", ["inverse", "forward"])
def test_enrichment_composes_flips(move):
    """Among mirror images of white noise, only a correctly composed offer can cost 0."""
    noise = np.random.default_rng(0).integers(1, 255, (12, 10, 3), np.uint8)
    images = [naive.flipped(noise, flip) for flip in range(4)]
    settings = {"patch_size": (7, 4), "features": "raw", "stride": 1, "flips": "both", "tol": 0}

    def perfect(moves):
        graph = PatchMatchGraphTransformer(3, init="random", moves=moves, max_iter=12, **settings)
        fields = graph.fit_transform(images, groups=range(4))
        for own, field in enumerate(fields):
            level = field.levels[0]
            assert (level.flip == level.image_index ^ own)[level.cost == 0].all()
        return sum((field.levels[0].cost == 0).sum() for field in fields)

    assert perfect(("random", move)) > 1.15 * perfect(("random",))


@pytest.mark.parametrize("flip", range(4))
def test_a_mirrored_crop_is_found_at_its_place(flip):
    images = naive.textures(5, (30, 36))
    graph = PatchMatchGraphTransformer(2, patch_size=(7, 4), features="raw", stride=1, flips="both")
    (field,) = graph.fit(images).transform([naive.flipped(images[3][2:28, 5:33], flip)])
    level = field.levels[0]
    rows, cols = (naive.flipped(grid, flip) for grid in np.indices(level.cost.shape[:2]))
    assert (level.cost[..., 0] == 0).all()
    assert (level.image_index[..., 0] == 3).all()
    assert (level.flip[..., 0] == flip).all()
    assert np.array_equal(level.row[..., 0], rows + 2)
    assert np.array_equal(level.col[..., 0], cols + 5)


def test_the_tree_starts_better_than_chance():
    starts = [
        PatchMatchGraphTransformer(3, features="lab_edge_row", init=init, moves=())
        .fit(naive.textures(8))
        .objective_[0]
        for init in ("tree", "random")
    ]
    assert starts[0] < 0.85 * starts[1]


def test_tol_stops_the_search_early():
    images, settings = naive.textures(6), {"features": "lab_edge_row", "init": "random"}
    early = PatchMatchGraphTransformer(3, tol=0.05, **settings).fit(images)
    gains = 1 - early.objective_[1:] / early.objective_[:-1]
    assert gains[-1] < 0.05 <= gains[:-1].min()
    assert PatchMatchGraphTransformer(3, tol=0, max_iter=7, **settings).fit(images).n_iter_ == 7


@pytest.mark.parametrize("stride", [1, 4])
def test_flat_patches_get_fewer_matches(stride):
    images = naive.textures(6, (28, 30))
    images[0][:14] = 90
    graph = PatchMatchGraphTransformer(
        4, patch_size=(7, 4), features="raw", stride=stride, flat_neighbors=1
    )
    degrees = (graph.fit_transform(images)[0].levels[0].image_index >= 0).sum(axis=2)
    is_flat = stride * np.arange(len(degrees)) + 7 <= 14
    assert (degrees[is_flat] == 1).all()
    assert (degrees[stride * np.arange(len(degrees)) >= 14] == 4).all()


def test_sparse_labels_draw_the_matches_to_them():
    images = naive.textures(4, (40, 40))
    masks = [np.full(image.shape[:2], -1) for image in images]
    for mask in masks:
        mask[25:27, 5:20] = 1
    graph = PatchMatchGraphTransformer(3, features="lab_edge_row", min_size=40, moves=MOVES)
    level = graph.fit_transform(images, masks)[0].levels[0]
    assert (level.image_index >= 0).all()
    for _, _, _, image, _, row, col, _ in naive.matches_of(level):
        assert masks[image][row : row + 8, col : col + 8].max() == 1


def test_bands_and_strips_leave_no_gap(monkeypatch):
    images, graph = (
        naive.textures(5, (40, 40)),
        PatchMatchGraphTransformer(3, features="lab_edge_row", stride=1),
    )
    whole = mean_cost(graph.fit_transform(images))
    monkeypatch.setattr("skpmg.graph._search._OFFERS_PER_BAND", 1)
    monkeypatch.setattr("skpmg.graph._graph._MATCHES_PER_STRIP", 900)
    fields = graph.fit_transform(images)
    assert mean_cost(fields) == pytest.approx(whole, rel=0.03)
    library = features_of(fields)
    for (r, c), _, cost, image, depth, row, col, flip in list(
        naive.matches_of(fields[0].levels[0])
    )[::7]:
        target = naive.flipped(library[image][depth][row : row + 8, col : col + 8], flip)
        assert cost == naive.cost(library[0][0][r : r + 8, c : c + 8], target, "sad")
