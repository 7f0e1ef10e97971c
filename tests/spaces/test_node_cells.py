import collections
import itertools

import numpy as np
import pytest
from scipy import stats

import archsift
from archsift.spaces import nasbench101_hashes

SPACE = archsift.load_space("nasbench101")
INCEPTION = "conv3x3~0|conv1x1~0|maxpool3x3~0|conv3x3~0|conv3x3~4|output~1+2+3+5"


def respell(config, rng):
    """The same cell in a random topological order, with a dead node at the end."""
    matrix, order = np.array(config["matrix"]), [0]
    while len(order) < len(matrix):
        waiting = [node for node in range(len(matrix)) if node not in order]
        order.append(rng.choice([n for n in waiting if not matrix[waiting, n].any()]))
    nodes = [
        config["ops"][node] + "~" + "+".join(map(str, np.flatnonzero(matrix[order, node])))
        for node in order[1:]
    ]
    dead = [f"{config['ops'][1]}~0"] if len(nodes) > 1 else []
    return "|".join([*nodes[:-1], *dead, nodes[-1]])


def test_nasbench101_has_its_published_number_of_cells():
    cells = SPACE.list_all(10**6)
    assert len(np.unique(SPACE.keys(cells))) == len(cells) == 423_624
    nodes = SPACE.unpack(cells)[1].sum(0)
    assert np.bincount(nodes)[2:].tolist() == [1, 6, 84, 2441, 62010, 359082]


def test_every_row_of_the_table_has_its_own_key_text_and_size(nasbench101):
    assert len(np.unique(SPACE.keys(nasbench101.genes))) == 423_624
    assert SPACE.format(nasbench101.genes) == list(nasbench101.sheet.column("arch"))
    assert (SPACE.facts(nasbench101.genes)["params"] == nasbench101.numbers("params")).all()


def test_hashes_agree_with_the_table(nasbench101):
    archs, hashes = (nasbench101.sheet.column(name)[::40] for name in ("arch", "hash"))
    assert nasbench101_hashes(archs) == hashes


def test_known_hashes_and_sizes():
    archs = [INCEPTION, "output~0"]
    assert nasbench101_hashes(archs) == [
        "28cfc7874f6d200472e1a9dcd8650aa0",
        "043721b9c7fe8c5fad811d47d83132ec",
    ]
    assert SPACE.facts(SPACE.parse(archs))["params"].tolist() == [2_694_282, 882_570]


@pytest.mark.parametrize(
    "space",
    [SPACE, archsift.NodeCellSpace(["a", "b"], 11, 16), archsift.NodeCellSpace(["a"], 9, 12)],
)
def test_any_node_order_and_dead_nodes_share_a_key(space):
    rng = np.random.default_rng(0)
    genes = space.sample(400, rng)
    respelled = [respell(config, rng) for config in space.configs(genes)]
    assert space.format(space.parse(respelled)) == space.format(genes)


def test_large_cells_merge_exactly_as_small_ones_do():
    small, large = (archsift.NodeCellSpace(["a", "b"], nodes, 7) for nodes in (6, 8))
    archs = small.format(small.list_all(10**5))
    assert len(np.unique(large.keys(large.parse(archs)))) == len(archs)


def test_official_operation_names_are_accepted():
    assert (
        SPACE.key("conv3x3-bn-relu~0|conv1x1-bn-relu~1|output~2") == "conv3x3~0|conv1x1~1|output~2"
    )


def test_sampling_is_even_over_distinct_cells():
    space = archsift.NodeCellSpace(["a", "b"], max_nodes=4)
    counts = collections.Counter(space.format(space.sample(20_000, np.random.default_rng(0))))
    spelled = np.array(list(itertools.product(*map(range, space.sizes))), np.uint8)
    assert set(counts) == set(space.format(spelled[space.is_valid(spelled)]))
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.parametrize(
    ("arch", "reason"),
    [
        ("conv3x4~0|output~1", "unknown operation 'conv3x4'. Did you mean 'conv3x3'"),
        ("conv3x3|output~1", "node 1, 'conv3x3', is not of the form"),
        ("conv3x3~1|output~1", "may only read earlier nodes"),
        ("conv3x3~0+0|output~1", "lists an input twice"),
        ("conv3x3~0", "must be 'output'"),
        ("conv3x3~|output~1", "no path"),
        ("", "not of the form"),
        ("|".join(f"conv1x1~{i}" for i in range(6)) + "|output~6", "8 nodes"),
        ("conv1x1~0|conv1x1~0+1|conv1x1~0+1+2|output~0+1+2+3", "10 edges"),
    ],
)
def test_a_malformed_cell_is_named_with_its_fault(arch, reason):
    with pytest.raises(archsift.InputError, match=reason) as error:
        SPACE.parse(["output~0", arch])
    assert repr(arch) in str(error.value)


def test_path_features_match_a_walk_over_every_path():
    genes = SPACE.sample(60, np.random.default_rng(1))
    features = SPACE.features(genes)
    for cell, config in enumerate(SPACE.configs(genes)):
        matrix = np.array(config["matrix"])

        def paths(node, matrix=matrix, ops=config["ops"]):
            sources = np.flatnonzero(matrix[:, node])
            return [([], 1.0)] if node == 0 else [
                ([*path, ops[node]], share / len(sources))
                for source in sources
                for path, share in paths(source)
            ]  # fmt: skip

        walked = [(path[:-1], share) for path, share in paths(len(matrix) - 1)]
        convolutions = [path.count("conv3x3") for path, _ in walked]
        assert features["most"][:2, cell].tolist() == [
            max(len(p) for p, _ in walked),
            max(convolutions),
        ]
        assert features["least"][1, cell] == min(convolutions)
        assert np.expm1(features["avoiding"][2, cell]) == pytest.approx(
            convolutions.count(0), abs=1e-4
        )
        in_turn = [list(itertools.pairwise(p)).count(("conv3x3", "conv1x1")) for p, _ in walked]
        shares = np.array([share for _, share in walked])
        assert features["sequences"][1, cell] == pytest.approx(shares @ in_turn)
        assert features["passes"][0, cell] ** 2 == pytest.approx(shares @ convolutions)
        assert features["per_path"][0, cell] == pytest.approx(np.mean(convolutions))
