import collections
import http
import itertools
import json

import numpy as np
import pytest

import archsift
from archsift import ChainSpace, ChoiceSpace, EdgeCellSpace, Options, Range
from archsift.spaces import space_from_description
from archsift.spaces.arrays import all_combinations


def plain_key(edges, nodes):
    """The least relabelling of an edge cell's live edges, by trying every node order."""
    edges = {pair: op for pair, op in edges.items() if op}
    for _ in range(nodes):
        fed, feeding = {0} | {j for _, j in edges}, {nodes - 1} | {i for i, _ in edges}
        edges = {(i, j): op for (i, j), op in edges.items() if i in fed and j in feeding}
    orders = ((0, *inner, nodes - 1) for inner in itertools.permutations(range(1, nodes - 1)))
    return min(tuple(sorted((o[i], o[j], op) for (i, j), op in edges.items())) for o in orders)


def test_nasbench201_has_8765_keys_and_never_proposes_the_one_with_no_path():
    space = archsift.load_space("nasbench201")
    spellings = all_combinations(space.sizes).astype(np.uint8)
    assert len(np.unique(space.keys(spellings))) == 8765
    assert (~space.is_valid(spellings)).sum() == 341
    assert len(space.list_all(10**5)) == 8764


def test_edge_cells_merge_exactly_as_trying_every_order_does():
    space = EdgeCellSpace(["none", "a", "b"], nodes=5, zero="none")
    genes = all_combinations(space.sizes).astype(np.uint8)[::3]
    pairs = [(i, j) for j in range(5) for i in range(j)]
    plain = [plain_key(dict(zip(pairs, row, strict=True)), 5) for row in genes.tolist()]
    keys = space.keys(genes).tolist()
    assert len(set(keys)) == len(set(plain)) == len(set(zip(keys, plain, strict=True)))


def test_text_forms():
    edge = "|conv~0|+|none~0|skip~1|+|conv~0|none~1|conv~2|"
    for space, arch in [
        (EdgeCellSpace(["none", "skip", "conv"], 4, zero="none", identity="skip"), edge),
        (ChainSpace(["id", "mb3k3", "mb6k5"], 3), "id|mb3k3|mb6k5"),
        (ChoiceSpace({"depth": [2, 4], "act": ["relu", "gelu"]}), "depth=4|act=relu"),
    ]:
        assert space.format(space.parse([arch])) == [arch]


def test_an_inactive_choice_is_absent_from_config_and_key():
    space = ChoiceSpace({"opt": ["sgd", "adam"], "beta": Options([0.5, 0.9], when={"opt": "sgd"})})
    assert space.key("beta=0.9|opt=ADAM") == space.key("opt=adam") == "opt=adam"
    assert space.configs(space.list_all(9)) == [
        {"opt": "adam"},
        {"opt": "sgd", "beta": 0.5},
        {"opt": "sgd", "beta": 0.9},
    ]
    with pytest.raises(archsift.InputError, match="'beta', it has no value"):
        space.key("opt=sgd")


def test_ranges_keep_given_values_exactly_and_draw_evenly():
    space = ChoiceSpace({"lr": Range(1e-4, 1.0, log=True), "n": Range(1, 3)})
    assert space.key("n=2.0|lr=1.23456789e-3") == "lr=0.00123456789|n=2"
    configs = space.configs(space.sample(3000, np.random.default_rng(0)))
    assert np.mean([config["lr"] < 0.01 for config in configs]) == pytest.approx(0.5, abs=0.03)
    assert min(collections.Counter(config["n"] for config in configs).values()) > 900


def test_a_users_facts_are_learned_from_and_asked_once_for_each_architecture():
    asked = collections.Counter()

    def secret(ops):
        return int("".join(ops), 3) * 7919 % 101

    def facts(config):
        asked[tuple(config["ops"])] += 1
        return {"zero_cost": secret(config["ops"])}

    space = ChainSpace(["0", "1", "2"], 6).with_facts(facts)
    archs = archsift.select(space, 100, method="random")
    scores = np.array([secret(arch.split("|")) for arch in archs])
    predicted = archsift.fit(space, archs[:30], scores[:30]).predict(archs[30:])
    assert np.corrcoef(predicted, scores[30:])[0, 1] > 0.9
    assert set(asked.values()) == {1}


def load(tmp_path, text):
    (tmp_path / "space.toml").write_text(text)
    return archsift.load_space(tmp_path / "space.toml")


def test_a_file_describes_several_parts(tmp_path):
    space = load(
        tmp_path,
        """
        [parts.body.chain]
        ops = ["a", "b"]
        length = [1, 2]
        [parts.fit.choices]
        opt = ["sgd", "adam"]
        lr = { low = 1e-4, high = 0.1, log = true, when = { opt = "sgd" } }
        """,
    )
    assert space.configs(space.parse(["fit:opt=sgd|lr=0.01;body:b|a"])) == [
        {"body": {"ops": ["b", "a"]}, "fit": {"opt": "sgd", "lr": 0.01}}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[choises]\na = [1]", "'choises'. Did you mean 'choices'"),
        ("[chain]\nops = ['a']\nlenght = 3", "'lenght'. Did you mean 'length'"),
        ("[chain]\nops = ['a']", "'length' is missing"),
        ("[choices]\nlr = {low = 1, hihg = 2}", "'lr'.*'hihg'. Did you mean 'high'"),
        ("[choices]\nlr = {low = 0.0, high = 1, log = true}", "needs low above 0"),
        ("[choices]\na = [1, 1.0]", "listed twice"),
        ("[choices]\na = []", "list 1 to"),
        ("[choices]\na = 3", "expected a list"),
        (
            "[choices]\nopt = ['sgd']\nb = {values = [1], when = {opt = 'sdg'}}",
            "Did you mean 'sgd'",
        ),
        ("[choices]\na = {values = [1], when = {a = 1}}", "circle"),
        ("[edge_cell]\nops = ['none', 'a']\nzero = 'nome'", "Did you mean 'none'"),
        ("[node_cell]\nops = ['a|b']", "without spaces"),
        ("[choices\n", "not TOML.*line 1"),
        ("a = " + "[" * 5000, "not TOML"),
        ("", "expected one of"),
    ],
)
def test_a_fault_in_a_space_file_is_named(tmp_path, text, message):
    with pytest.raises(archsift.InputError, match=f"space.toml: .*{message}"):
        load(tmp_path, text)


WRITTEN = {
    "kernel": [(3, 3), (1, (5, [7]))],
    "weights": [{0: 1.0, 1: 2.0}, {"0": (1,), None: {True: 0.5, 2.5: "x"}}],
}


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_as_written(config):
    return all(repr(config[name]) in map(repr, values) for name, values in WRITTEN.items())


def test_values_come_back_as_written_from_json_and_text():
    described = json.loads(json.dumps(ChoiceSpace(WRITTEN).describe()))
    space = space_from_description(described)
    genes = space.list_all(4)
    configs = space.configs(genes)
    assert all(map(is_as_written, configs))
    for archs in (configs, json.loads(json.dumps(configs)), space.format(genes)):
        assert (space.parse(archs) == genes).all()
    printed = ["|".join(f"{name}={value}" for name, value in c.items()) for c in configs]
    assert (space.parse(printed) == genes).all()


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.usefixtures("in_tmp_path")
def test_a_study_gives_values_as_written(workers):
    expected = {name: list(map(repr, values)) for name, values in WRITTEN.items()}
    study = archsift.Study(ChoiceSpace(WRITTEN), path="run", strategy="random")
    study.optimize(
        lambda trial: sum(repr(trial.config[name]) in texts for name, texts in expected.items()),
        2,
        workers=workers,
    )
    assert [trial.value for trial in study.trials] == [2, 2]
    assert is_as_written(study.best.config)
    assert all(is_as_written(trial.config) for trial in archsift.Study.load("run").trials)


@pytest.mark.usefixtures("in_tmp_path")
def test_a_study_that_stored_lists_resumes_with_tuples():
    stored = space_from_description({"choices": json.loads(json.dumps(WRITTEN))})
    study = archsift.Study(stored, path="run")
    study.optimize(lambda trial: trial.number, 2)
    assert isinstance(study.best.config["kernel"], list)
    archs = [trial.arch for trial in study.trials]
    resumed = archsift.Study(ChoiceSpace(WRITTEN), path="run")
    resumed.optimize(lambda trial: trial.number, 4)
    assert [trial.arch for trial in resumed.trials[:2]] == archs
    assert len({trial.arch for trial in resumed.trials}) == 4
    assert all(is_as_written(trial.config) and not trial.ruled_out for trial in resumed.trials)


@pytest.mark.usefixtures("in_tmp_path")
def test_removed_values_and_defaults_stay_as_written():
    archsift.Study(ChoiceSpace(WRITTEN), path="run").optimize(lambda trial: 1, 4)
    narrowed = {name: values[:1] for name, values in WRITTEN.items()}
    archsift.Study(ChoiceSpace(narrowed | {"pad": Options([(1, 1)], default=(0, 0))}), path="run")
    for trial in archsift.Study.load("run").trials:
        assert is_as_written(trial.config)
        assert trial.config["pad"] == (0, 0)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({1, 2}, "unlike the set"),
        (collections.namedtuple("Size", "h w")(3, 3), "unlike the Size"),
        ([http.HTTPStatus.OK], "unlike the HTTPStatus"),
        ((1, float("nan")), "unlike the float nan"),
        ({(0, 1): 2}, "list of pairs"),
        ({0: 1, "0": 2}, "same as text"),
        ([3, 3], "listed twice"),
    ],
)
def test_values_that_cannot_come_back_are_refused(value, reason):
    with pytest.raises(archsift.InputError, match=f"Choice 'v'.*{reason}"):
        ChoiceSpace({"v": [(3, 3), value]})


@pytest.mark.parametrize("literals", ["[1]", {"values": "[1"}, {"values": "[len('a')]"}])
def test_only_literals_are_read_from_a_description(literals):
    with pytest.raises(archsift.InputError, match="Python literals"):
        space_from_description({"choices": {"v": {"python": literals}}})
