"""What every space must do. A new kind of space joins by adding itself to SPACES."""

import json

import numpy as np
import pytest
from trees import random_tree

import archsift
from archsift import ChainSpace, ChoiceSpace, EdgeCellSpace, NodeCellSpace, Options, Range
from archsift.errors import ArchError
from archsift.spaces import space_from_description
from archsift.spaces.flat import columns_of
from archsift.spaces.projection.nearest import project

TWELVE = [f"op{index}" for index in range(12)]
CONDITIONAL = ChoiceSpace(
    {
        "momentum": Range(0.0, 0.99, when={"optimizer": "sgd"}),
        "optimizer": ["sgd", "adam"],
        "nesterov": Options([True, False], when={"optimizer": ["sgd"]}),
        "lr": Range(1e-5, 1e-1, log=True),
        "layers": Range(1, 12),
        "dropout": Range(0, 0.5, step=0.1),
        "thirds": Range(1 / 3, 1, step=1 / 3),
        "tiny": Range(-1e-20, 1e-20, step=1e-21),
        "odd": ["a|b", "x=1;2", " 50% ", "4", 4, None, "", [3, 3]],
    }
)
SPACES = {
    "nasbench101": archsift.load_space("nasbench101"),
    "nasbench201": archsift.load_space("nasbench201"),
    "large node cell": NodeCellSpace(TWELVE, max_nodes=12, max_edges=20),
    "large edge cell": EdgeCellSpace(TWELVE, nodes=7, zero="op3", identity="op0"),
    "dense edge cell": EdgeCellSpace(["a", "b", "c"], nodes=4),
    "long chain": ChainSpace(TWELVE, length=18),
    "varying chain": ChainSpace(["a", "b", "c"], length=(2, 6)),
    "choices": ChoiceSpace({"depth": [8, 2, 4], "act": ["relu", "gelu"], "w": range(8, 99, 8)}),
    "bits": archsift.BitSpace(40),
    "reals": archsift.RealSpace([0, -1e3], [1e-3, 5]),
    "conditional": CONDITIONAL,
    "parts": archsift.ProductSpace(
        {"cell": archsift.load_space("nasbench101"), "fit": CONDITIONAL}
    ),
    "repeat": ChoiceSpace({"d": [32, 48], "layers": archsift.Repeat(CONDITIONAL, (1, 4))}),
    **{f"random tree {seed}": random_tree(seed) for seed in range(4)},
}


@pytest.fixture(params=SPACES)
def space(request):
    return SPACES[request.param]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_samples_and_their_offspring_are_valid_and_survive_the_text_form(space, rng):
    parents = space.sample(200, rng)
    offspring = [
        space.mutate(parents, rng),
        space.mutate_each_gene(parents, 0.2, rng),
        space.cross(parents, parents[::-1], rng),
    ]
    for genes in (parents, *offspring):
        assert (genes.shape, genes.dtype) == ((200, len(space.sizes)), space.dtype)
        assert space.is_valid(genes).all()
        assert (space.keys(space.parse(space.format(genes))) == space.keys(genes)).all()
    assert np.mean(space.keys(offspring[0]) != space.keys(parents)) > 0.95


def test_a_config_is_read_as_its_text_is(space, rng):
    genes = space.mutate(space.sample(200, rng), rng)
    texts, configs = space.format(genes), json.loads(json.dumps(space.configs(genes)))
    mixed = [pair[row % 2] for row, pair in enumerate(zip(texts, configs, strict=True))]
    for archs in (configs, [with_numpy_and_tuples(config) for config in configs], mixed):
        assert space.parse(archs).dtype == space.dtype
        np.testing.assert_array_equal(space.parse(archs), space.parse(texts))
    assert space.key(configs[0]) == space.key(texts[0])


def with_numpy_and_tuples(value):
    if isinstance(value, dict):
        return {key: with_numpy_and_tuples(item) for key, item in value.items()}
    if isinstance(value, list):
        return tuple(map(with_numpy_and_tuples, value))
    return value if value is None else np.array(value)[()]


def damaged(value, rng):
    """A copy with one entry, at any depth, replaced or left out."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        junk = [None, "junk", -1, 10**400, float("nan"), [], [[]], {}, {1: 2}, object()]
        return junk[rng.integers(len(junk))]
    changed = value.copy()
    place = rng.choice(list(value)) if isinstance(value, dict) else rng.integers(len(value))
    changed[place] = damaged(value[place], rng)
    if rng.random() < 0.1:
        del changed[place]
    return changed


def test_a_damaged_config_is_read_or_refused_with_its_index(space, rng):
    places = []
    for config in space.configs(space.sample(200, rng)):
        try:
            space.parse([space.key(config), config, damaged(config, rng)])
        except ArchError as error:
            places.append(error.index)
    assert len(places) > 150
    assert set(places) == {2}


def test_the_canonical_spelling_is_a_fixed_point(space, rng):
    canonical = space.canonical(space.mutate(space.sample(200, rng), rng))
    assert (space.canonical(canonical) == canonical).all()


def test_configs_and_the_description_are_plain_data(space, rng):
    genes = space.sample(20, rng)
    assert json.loads(json.dumps(space.configs(genes))) == space.configs(genes)
    rebuilt = space_from_description(json.loads(json.dumps(space.describe())))
    assert rebuilt.format(genes) == space.format(genes)


@pytest.mark.parametrize("is_prior", [True, False])
def test_a_result_that_is_carried_into_its_own_space_stays_as_it_is(space, rng, is_prior):
    genes = space.sample(100, rng)
    configs = json.loads(json.dumps(space.configs(genes)))
    projection = project(configs, space, [] if is_prior else [space])
    assert (space.keys(projection.genes) == space.keys(genes)).all()
    assert projection.inside.all()
    assert not projection.square_gaps.any()
    assert (projection.matched, projection.dropped) == (list(columns_of(space)), [])


def test_a_listing_holds_each_architecture_once(space, rng):
    listing = space.list_all(20_000)
    sampled = set(space.keys(space.sample(3000, rng)).tolist())
    if listing is None:
        # Short repeats are drawn as often as long ones, so draws may coincide in a large space.
        assert len(sampled) > 2800 or len(space.distinct(space.sample(100_000, rng))) > 20_000
    else:
        assert len(set(space.keys(listing).tolist())) == len(listing)
        assert sampled <= set(space.keys(listing).tolist())


def test_features_do_not_depend_on_the_batch(space, rng):
    genes = space.canonical(space.sample(30, rng))
    together, alone = space.features(genes), space.features(genes[7:8])
    assert together.keys() == alone.keys()
    for group, block in together.items():
        np.testing.assert_allclose(block[:, 7:8].astype(float), alone[group], atol=1e-5)


def test_damaged_text_is_read_or_clearly_refused(space, rng):
    refused = 0
    for text in space.format(space.sample(300, rng)):
        start, junk = rng.integers(len(text)), "".join(rng.choice(list("|~+=;:%09-e. \0\u0663"), 2))
        try:
            space.key(text[:start] + junk[: rng.integers(3)] + text[start + rng.integers(4) :])
        except archsift.InputError:
            refused += 1
    assert refused > 100


def test_select_fit_and_search_work(space):
    archs = archsift.select(space, 12)
    model = archsift.fit(space, archs, [len(arch) for arch in archs])
    low, high = model.interval(archs)
    assert (low <= model.predict(archs)).all()
    assert (model.predict(archs) <= high).all()
    assert (model.predict(space.configs(space.parse(archs))) == model.predict(archs)).all()
    assert model.predict([]).shape == (0,)
    study = archsift.Study(space)
    study.optimize(lambda trial: len(trial.arch), budget=12)
    assert len({space.key(trial.arch) for trial in study.trials}) == 12
