import numpy as np
import pytest

from skpmg import PatchMatchGraphTransformer
from skpmg.graph._codes import NO_COST, encode
from skpmg.graph._cost import PatchShape
from skpmg.graph._graph import _probe
from skpmg.graph._packing import PackedMatches
from skpmg.graph._probe import Probe
from skpmg.graph._tree import Tree
from skpmg.graph.moves.exhaustive_search import best_matches
from tests.graph import naive


@pytest.mark.parametrize(
    ("bits", "highest", "n_bytes"), [((12, 8, 8), 60_000, 6), ((24, 15, 15), 2**30, 12)]
)
def test_packing_is_lossless(bits, highest, n_bytes):
    random = np.random.default_rng(0)
    parts = [random.integers(2**n - 1, size=(3, 4, 5)) for n in (bits[0], 2, *bits[1:])]
    codes, costs = encode.py_func(*parts), random.integers(highest, size=(3, 4, 5), dtype=np.int32)
    codes[0, 0], costs[0, 0] = 0, NO_COST
    packed = PackedMatches.pack(codes.copy(), costs.copy(), 1, bits)
    assert packed.words.itemsize + packed.costs.itemsize == n_bytes
    for found, wanted in zip(packed.unpack(), (codes, costs), strict=True):
        assert np.array_equal(found, wanted)
    for found, wanted in zip(packed.split(), parts, strict=True):
        assert np.array_equal(found[1:], wanted[1:])


@pytest.mark.parametrize(("size", "levels"), [(0, 256), (129, 256), (1500, 3), (40_001, 256)])
def test_the_tree_splits_every_node_at_its_median(size, levels):
    descriptors = np.random.default_rng(0).integers(levels, size=(size, 16), dtype=np.uint8)
    tree = Tree.build(descriptors.copy(), np.arange(size), n_jobs=2)
    assert np.array_equal(np.sort(tree.codes), np.arange(size))
    assert np.array_equal(tree.descriptors, descriptors[tree.codes])
    for node, (axis, threshold) in enumerate(tree.splits[1:], start=1):
        depth = node.bit_length() - 1
        start, middle, stop = ((2 * (node - 2**depth) + i) * size >> (depth + 1) for i in range(3))
        values = tree.descriptors[:, axis]
        assert values[start:middle].max() <= threshold <= values[middle:stop].min()


def test_the_probe_reads_mirrored_patches():
    (image,) = naive.textures(1)
    probe = Probe(image, PatchShape(3, 5, 3, 1, False, False), (0, 1, 2, 3))
    patches = probe.patches(np.array([2, 2, 7, 7]), np.arange(4), 4).reshape(4, -1, 3, 5, 3)
    for flip, row in enumerate((2, 2, 7, 7)):
        for index, patch in enumerate(patches[flip]):
            assert np.array_equal(
                patch, naive.flipped(image[row : row + 3, 4 * index : 4 * index + 5], flip)
            )


def test_exhaustive_search_is_exact():
    graph = PatchMatchGraphTransformer(
        features="lab_edge_row", flips="both", min_size=12, max_iter=0
    )
    fields = graph.fit_transform(naive.textures(4))
    library, level = graph.index_.graphs[0].library, fields[0].levels[1]
    probe = _probe(library, graph.index_.settings, level.pixels)
    _, costs = best_matches(library, probe.record, 3, 5, np.arange(1, 4), np.arange(4))
    others = [[part.features for part in field.levels] for field in fields[1:]]
    assert np.array_equal(
        costs, np.sort(naive.exact_costs(level.features[3:11, 5:13], others, "both", "sad"))
    )
