"""Configs as data, defaults, and results that are carried over to a changed space."""

import dataclasses
import json

import numpy as np
import pytest
from changes import configs_of, inside, resumed

import archsift
from archsift import (
    ChainSpace,
    ChoiceSpace,
    EdgeCellSpace,
    NodeCellSpace,
    Options,
    ProductSpace,
    Range,
    RealSpace,
)
from archsift.errors import ArchError, InputError
from archsift.search import STRATEGIES, History
from archsift.spaces import space_from_description
from archsift.spaces.projection.revision import carry_over
from archsift.surrogates import encoder_for


def choices(**named):
    return ChoiceSpace(named)


def tried_in(space, n=60):
    genes = space.distinct(space.sample(n, np.random.default_rng(1)))
    return json.loads(json.dumps(space.configs(genes)))


def revise(before, after, configs=None):
    return carry_over(after, [before.describe()], configs or tried_in(before))


def history_of(space, genes, losses):
    none = np.zeros(len(genes), bool)
    return History(
        genes=genes,
        objectives=np.array(losses, float)[:, None],
        excesses=np.zeros((len(genes), 0)),
        ruled_out=~space.is_inside(genes),
        failed=none,
        taken=set(space.keys(genes).tolist()),
        added=0,
        planned=len(genes) + 5,
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"depth": True, "lr": 0.1}, "'depth', unknown value True. Choose from: 1, 2"),
        ({"depth": "1", "lr": 0.1}, "'depth', unknown value '1'"),
        ({"depth": 1, "lr": True}, "'lr', True is not a number from 0.1 to 2.0"),
        ({"depth": 1}, "'lr', it has no value. .* `default`"),
        ({"dept": 1, "lr": 0.1}, "unknown choice 'dept'. Did you mean 'depth'"),
    ],
)
def test_a_wrong_config_is_refused_with_its_place_and_the_remedy(config, message):
    with pytest.raises(ArchError, match=message) as caught:
        choices(depth=[1, 2], lr=Range(0.1, 2.0)).parse(["depth=1|lr=1", config])
    assert caught.value.index == 1


def test_one_config_in_place_of_a_list_gets_a_hint():
    with pytest.raises(InputError, match=r"not one: write \[\{'depth': 1\}\]"):
        choices(depth=[1, 2]).parse({"depth": 1})


def test_values_match_by_meaning():
    space = choices(a=[1, True, "1"], b=[0.1, 0.2], c=Range(0.0, 0.1))
    assert space.key({"a": 1.0, "b": np.float32(0.1), "c": np.float32(0.1)}) == "a=1|b=0.1|c=0.1"
    assert space.key({"a": np.True_, "b": 0.2, "c": 0}) == "a=true|b=0.2|c=0.0"


def test_a_default_fills_what_is_lacking_and_is_described_only_where_given(tmp_path):
    fit = choices(norm=Options([None, "batch"], default=None), drop=Range(0.0, 0.5, default=0.0))
    space = ProductSpace({"net": choices(depth=[2, 4]), "fit": fit})
    rebuilt = space_from_description(json.loads(json.dumps(space.describe())))
    for arch in ("net:depth=2", {"net": {"depth": 2}}, "net:depth=2;fit:drop=0"):
        assert rebuilt.key(arch) == "net:depth=2;fit:norm=null|drop=0.0"
    assert space.describe()["parts"]["net"] == {"choices": {"depth": {"values": [2, 4]}}}
    file = tmp_path / "space.toml"
    file.write_text("[choices]\na = [1]\nb = { low = 1, high = 3, default = 0 }")
    with pytest.raises(ArchError, match="'b', it has no value, and the default is outside"):
        archsift.load_space(file).key("a=1")


def test_a_condition_takes_a_range():
    space = choices(layers=Range(1, 20), skip=Options([0, 1], when={"layers": range(6, 21)}))
    configs = space.configs(space_from_description(space.describe()).list_all(100))
    assert {config["layers"] for config in configs if "skip" in config} == set(range(6, 21))


ABC = ["a", "b", "c"]
CELL_201 = archsift.load_space("nasbench201")
SGD = choices(opt=["adam", "sgd"], lr=Range(0.1, 1.0), beta=Range(0.5, 0.9, when={"opt": "sgd"}))
# Each has the space before, the space after, and a plain test of whether a config stays inside.
NARROWINGS = {
    "values": (
        choices(act=["relu", "gelu", None, [1]], w=Range(1, 99)),
        choices(w=Range(1, 99), act=["gelu"]),
        lambda c: c["act"] == "gelu",
    ),
    "a millionth": (
        choices(**{name: Range(1, 1000) for name in "xyz"}),
        choices(**{name: Range(1, 10) for name in "xyz"}),
        lambda c: max(c.values()) <= 10,
    ),
    "step": (choices(w=Range(1, 200)), choices(w=Range(2, 200, step=2)), lambda c: c["w"] % 2 == 0),
    "range to list": (
        choices(lr=Range(0.1, 0.9), w=Range(1, 9)),
        choices(lr=[0.25, 0.5], w=Range(1, 99)),
        lambda c: c["lr"] in (0.25, 0.5),
    ),
    "condition": (
        choices(opt=["adam", "sgd"], lr=Range(0.1, 1.0), beta=Range(0.5, 0.9)),
        SGD,
        lambda c: c["opt"] == "sgd",
    ),
    "branch": (SGD, choices(opt=["adam"], lr=Range(0.1, 1.0)), lambda c: c["opt"] == "adam"),
    "chain": (
        ChainSpace(ABC, (1, 8)),
        ChainSpace(["c", "a", "d"], (2, 5)),
        lambda c: "b" not in c["ops"] and 2 <= len(c["ops"]) <= 5,
    ),
    "edge cell": (
        CELL_201,
        EdgeCellSpace(CELL_201.ops[:0:-1], identity="skip_connect"),
        lambda c: all(op != "none" for *_, op in c["edges"]),
    ),
    "node cell": (
        NodeCellSpace(ABC, 6, 8),
        NodeCellSpace(["c", "a"], 5, 7),
        lambda c: "b" not in c["ops"] and len(c["ops"]) <= 5 and np.sum(c["matrix"]) <= 7,
    ),
    "reals": (RealSpace(0, 1, 2), RealSpace(0.5, 2, 2), lambda c: min(c["x"]) >= 0.5),
    "parts": (
        ProductSpace({"cell": CELL_201, "head": ChainSpace(ABC, 2)}),
        ProductSpace({"head": ChainSpace(["b", "a"], 2), "cell": CELL_201}),
        lambda c: "c" not in c["head"]["ops"],
    ),
}


@pytest.mark.parametrize("name", NARROWINGS)
def test_results_outside_keep_their_values_and_their_offspring_are_inside(name):
    before, after, stays = NARROWINGS[name]
    configs, rng = tried_in(before), np.random.default_rng(0)
    space, genes, is_inside = vars(revise(before, after, configs * 2)).values()
    assert is_inside.tolist() == [stays(config) for config in configs * 2]
    assert (space.is_valid(genes) == is_inside).all()
    assert len(space.distinct(genes)) == len(configs)
    if name == "reals":
        np.testing.assert_allclose(
            [c["x"] for c in space.configs(genes)], [c["x"] for c in configs * 2], atol=1e-7
        )
    else:
        assert (
            before.keys(before.parse(space.configs(genes)))
            == before.keys(before.parse(configs * 2))
        ).all()
    for archs in (configs * 2, space.configs(genes), space.format(genes)):
        assert (space.keys(space.parse(archs)) == space.keys(genes)).all()
    assert len(np.unique(encoder_for(space)(genes), axis=0)) == len(configs)

    offspring = [
        space.sample(50, rng),
        space.mutate(genes, rng),
        space.mutate_each_gene(genes, 0.3, rng),
        space.cross(genes, genes[::-1], rng),
    ]
    for children in offspring:
        assert space.is_valid(children).all()
        assert all(map(stays, space.configs(children))) or name == "condition"
        assert space.format(children) == after.format(after.parse(space.configs(children)))
        assert (space.keys(space.parse(space.configs(children))) == space.keys(children)).all()
    if (listing := after.list_all(5000)) is not None:
        assert space.format(space.list_all(5000)) == after.format(listing)
    with pytest.raises(ArchError) as caught:
        space.parse([*configs, "junk"])
    assert caught.value.index == len(configs)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", ["a millionth", "node cell"])
def test_every_strategy_proposes_inside(name, strategy):
    if strategy == "published":
        pytest.importorskip("torch")
    before, after, stays = NARROWINGS[name]
    space, genes, _ = vars(revise(before, after, tried_in(before, 30))).values()
    search, rng = STRATEGIES[strategy](space, 0), np.random.default_rng(0)
    for _ in range(3):
        history = dataclasses.replace(history_of(space, genes, range(len(genes))), planned=35)
        genes = np.concatenate([genes, search.propose(history, rng).genes])
    assert all(map(stays, space.configs(genes[-3:])))
    assert len(space.distinct(genes)) == len(genes)


@pytest.mark.parametrize("strategy", ["evolution", "genetic", "annealing"])
def test_a_corrected_score_reaches_a_strategy_that_has_seen_the_old_one(strategy):
    space = archsift.BitSpace(30)
    genes = space.sample(30, np.random.default_rng(0))
    used, fresh = (STRATEGIES[strategy](space, 0) for _ in range(2))
    used.propose(history_of(space, genes, range(30)), np.random.default_rng(0))
    corrected = history_of(space, genes, range(30, 0, -1))
    proposals = [
        search.propose(corrected, np.random.default_rng(0)).genes for search in (used, fresh)
    ]
    np.testing.assert_array_equal(*proposals)


@pytest.mark.parametrize("best", [20, 50, 80])
def test_results_outside_teach_a_guided_search(best):
    sizes = {name: Range(0, 100) for name in "xyz"}
    before, after = choices(act=["relu", "tanh"], **sizes), choices(act=["gelu"], **sizes)

    def losses(space, genes):
        return [
            sum(abs(config[name] - best) for name in sizes) + 30 * (config["act"] == "tanh")
            for config in space.configs(genes)
        ]

    def mean_loss_of_next_trials(space, genes):
        search, rng = STRATEGIES["guided"](space, 0), np.random.default_rng(0)
        for _ in range(6):
            proposal = search.propose(history_of(space, genes, losses(space, genes)), rng)
            genes = np.concatenate([genes, proposal.genes])
        return np.mean(losses(space, genes[-6:]))

    revision = revise(before, after, tried_in(before, 41))
    assert not revision.inside.any()
    taught = mean_loss_of_next_trials(revision.space, revision.genes)
    assert taught < 0.7 * mean_loss_of_next_trials(after, after.parse([]))


def test_a_trend_outside_a_narrower_range_carries_into_it():
    before, after = choices(w=Range(1, 1000)), choices(w=Range(500, 510))
    configs = [{"w": w} for w in (*range(1, 500, 50), *range(550, 1000, 50))]
    space = revise(before, after, configs).space
    model = archsift.fit(space, configs, [config["w"] for config in configs])
    np.testing.assert_allclose(
        model.predict([{"w": 505}, {"w": 101}, {"w": 900}]), [505, 101, 900], atol=30
    )


def test_limits_work_and_the_users_code_sees_only_the_present_space(tmp_path):
    def facts(config):
        assert config["w"] in range(1, 21)
        return {"params": 10 * config["w"]}

    before = ProductSpace({"net": choices(w=["auto", 5, 6, 16, 64])})
    after = ProductSpace({"net": choices(w=Range(1, 20)).with_facts(facts)})
    configs = [{"net": {"w": w}} for w in ("auto", 5, 6, 16, 64)]
    archsift.Study(before, path=tmp_path).add_all(configs * 2, range(10))
    limits = ["net.params<=100", "w<=99", lambda c: facts(c["net"])["params"] != 60]
    study = archsift.Study(after, path=tmp_path, limits=limits)
    trials = study.trials[:5]
    assert [trial.metrics.get("w") for trial in trials] == [None, 5, 6, 16, 64]
    assert [trial.metrics.get("net.params") for trial in trials] == [None, 50, None, 160, None]
    assert [study.meets_limits(trial) for trial in trials] == [False, True, False, False, False]
    assert study.ask().config["net"]["w"] in {1, 2, 3, 4, 7, 8, 9, 10}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SGD, SGD),
        (choices(d=[2, 4]), choices(d=[1, 4.0, 2], drop=Options([0, 1], when={"d": 1}))),
        (choices(d=[2, 4]), choices(d=Range(1.0, 9.0), drop=Options([0, 1], default=0))),
        (ChainSpace(ABC, 3), ChainSpace(["d", *ABC], (1, 9))),
        (EdgeCellSpace(ABC), EdgeCellSpace([*ABC, "none", "id"], zero="none", identity="id")),
        (CELL_201, EdgeCellSpace([*CELL_201.ops, "x"], zero="none", identity="skip_connect")),
        (NodeCellSpace(ABC, 5), NodeCellSpace(["c", "b", "x"], 9, aliases={"a": "x"})),
        (RealSpace(0, 1, 2), RealSpace(-3, 7, 2)),
        (archsift.BitSpace(5), archsift.BitSpace(5)),
        (
            ProductSpace({"cell": CELL_201}),
            ProductSpace({"cell": CELL_201, "fit": choices(lr=Range(0.1, 1.0, default=0.1))}),
        ),
    ],
)
def test_a_wider_space_holds_every_result_itself(before, after, tmp_path):
    configs = tried_in(before)
    study = resumed(before, after, configs, tmp_path)
    assert all(inside(study))
    assert [trial.arch for trial in study.trials] == after.format(after.parse(configs))


@pytest.mark.parametrize("default", [0.0, None])
def test_a_default_outside_the_values_is_kept_and_may_be_dropped_later(default, tmp_path):
    first = choices(d=[2, 4])
    second = choices(d=[2, 4], decay=Range(1e-5, 0.1, log=True, default=0.5))
    third = choices(d=[2, 4], decay=Range(1e-5, 0.1, log=True, default=default))
    fourth = choices(d=[2, 4], decay=Range(1e-5, 0.1, log=True))
    newer = {"d": 2, "decay": 1e-5}
    resumed(first, second, [{"d": 2}], tmp_path).add(newer, 1)
    for present in (third, fourth):
        study = archsift.Study(present, path=tmp_path)
        assert inside(study) == [False, True]
        assert configs_of(study) == [{"d": 2, "decay": default}, newer]
        snapshot = study.snapshot()
        assert np.isfinite(encoder_for(snapshot.goal.cover)(snapshot.genes)).all()


def test_a_removed_operation_on_a_dead_edge_leaves_the_cell_inside(tmp_path):
    before = EdgeCellSpace(["none", "a", "b"], nodes=3, zero="none")
    after = EdgeCellSpace(["none", "a"], nodes=3, zero="none")
    cells = ["|b~0|+|a~0|none~1|", "|b~0|+|a~0|a~1|"]
    assert inside(resumed(before, after, cells, tmp_path)) == [True, False]


def test_reals_that_fewer_bits_cannot_hold_are_outside(tmp_path):
    study = resumed(
        RealSpace(0, 1), RealSpace(0, 1, bits=1), [{"x": [1.0]}, {"x": [0.7]}], tmp_path
    )
    assert inside(study) == [True, False]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (choices(d=[2]), choices(d=[2], lr=[1, 2]), "'lr', it has no value.*`default`"),
        (choices(d=[2], lr=[1]), choices(d=[2]), "'lr' was tried, and is gone. Keep it"),
        (SGD, choices(opt=["sgd"], lr=Range(0.1, 1.0)), "'beta' was tried, and is gone"),
        (choices(d=[2]), ChainSpace(ABC, 2), r"kind was \[choices\] and is \[chain\]"),
        (EdgeCellSpace(ABC, 3), EdgeCellSpace(ABC, 4), "had 3 nodes, and has 4"),
        (EdgeCellSpace(ABC, zero="a"), EdgeCellSpace(ABC, zero="b"), "zero was 'a' and is 'b'"),
        (EdgeCellSpace(ABC, identity="a"), EdgeCellSpace(ABC), "identity was 'a' and is None"),
        (archsift.BitSpace(3), archsift.BitSpace(4), "list of 4 numbers"),
        (ProductSpace({"a": SGD, "b": SGD}), ProductSpace({"a": SGD}), "part 'b' was tried"),
        (ProductSpace({"a": SGD}), ProductSpace({"a": SGD, "b": SGD}), "part 'b'.*`default`"),
        (ProductSpace({"a": SGD}), ProductSpace({"a": SGD, "b": CELL_201}), "'b'.*`default`"),
    ],
)
def test_a_change_that_loses_the_meaning_of_results_is_refused(before, after, message, tmp_path):
    with pytest.raises(InputError, match=message):
        resumed(before, after, tried_in(before), tmp_path / "tried")
    assert resumed(before, after, [], tmp_path / "untried").space is after
