"""Repeats and nested spaces."""

import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from changes import configs_of, inside, resumed
from trees import random_tree

import archsift
from archsift import ChainSpace, ChoiceSpace, Options, ProductSpace, Range, Repeat
from archsift.errors import ArchError, InputError
from archsift.runners.command.arguments import fill
from archsift.spaces import space_from_description
from archsift.spaces.flat import flatten
from archsift.spaces.projection.revision import carry_over
from archsift.surrogates.screening import within
from archsift.tables import read_results

LAYERS = Repeat({"heads": [2, 4], "ffn": [64, 128]}, length=(1, 6))
NET = ChoiceSpace({"d": [32, 48], "layers": LAYERS})
CONFIG = {"d": 32, "layers": [{"heads": 2, "ffn": 64}, {"heads": 4, "ffn": 128}]}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def drawn(space, n=80):
    return space.configs(space.distinct(space.sample(n, np.random.default_rng(1))))


def test_a_repeat_is_a_list_in_the_config_and_columns_in_the_text():
    text = "d=32|layers.heads=[2,4]|layers.ffn=[64,128]"
    assert NET.key(CONFIG) == NET.key("layers.ffn=[64, 128]|d=32|layers.heads=(2, 4)") == text
    assert NET.configs(NET.parse([text])) == [CONFIG]
    assert len(NET.list_all(20_000)) == 2 * sum(4**length for length in range(1, 7))


def test_a_file_gives_the_same_tree(tmp_path):
    (file := tmp_path / "space.toml").write_text(
        """
        [choices.stages]
        length = 2
        repeat.bits = [4, 8]
        repeat.blocks = { repeat = { cell = { built_in = "nasbench201" } }, length = [1, 2] }
        """
    )
    blocks = Repeat({"cell": archsift.load_space("nasbench201")}, (1, 2))
    space = ChoiceSpace({"stages": Repeat({"bits": [4, 8], "blocks": blocks}, 2)})
    assert archsift.load_space(file).describe() == space.describe()


def plain_column(config, key):
    """What a flat name stands for, by walking the config."""
    if not key or config is None:
        return config
    if key[0] is None:
        return [plain_column(block, key[1:]) for block in config]
    return plain_column(config.get(key[0]), key[1:])


def leaves(value, depth):
    return [x for item in value or () for x in leaves(item, depth - 1)] if depth else [value]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_tree_agrees_with_its_configs(seed, rng):
    space = random_tree(seed)
    genes = space.mutate(space.sample(25, rng), rng)
    configs, keys = space.configs(genes), space.keys(genes)
    rebuilt = space_from_description(json.loads(json.dumps(space.describe())))
    assert space.is_valid(genes).all()
    for archs in (space.format(genes), json.loads(json.dumps(configs))):
        assert (rebuilt.keys(rebuilt.parse(archs)) == keys).all()
    features = np.concatenate(list(space.features(space.canonical(genes)).values()))
    assert np.isfinite(features).all()

    rows, variables = flatten(space, genes), space.variables(genes)
    for name, field in space.fields.items():
        if field.choice:
            columns = [plain_column(config, field.key) for config in configs]
            assert [row.get(name) for row in rows] == columns
            variable = variables[name]
            listed = [
                x for column in columns for x in leaves(column, len(field.repeats)) if x is not None
            ]
            assert [x for x in variable.values[variable.present] if x is not None] == listed

    # With every repeat cut to its least length, each result keeps its own values.
    description = json.loads(
        re.sub(r'"length": \[(\d), 3\]', r'"length": \1', json.dumps(space.describe()))
    )
    narrow = space_from_description(description)
    revision = carry_over(narrow, [space.describe()], configs)
    assert (space.keys(space.parse(revision.space.format(revision.genes))) == keys).all()
    assert revision.inside.tolist() == [holds(narrow, config) for config in configs]
    features = revision.space.features(revision.space.canonical(revision.genes))
    assert np.isfinite(np.concatenate(list(features.values()))).all()


def holds(space, config):
    try:
        space.parse([config])
    except ArchError:
        return False
    return True


def edit(before, after):
    """Which single edit turns one list into the other, and where."""
    if len(before) == len(after):
        (place,) = [i for i, (a, b) in enumerate(zip(before, after, strict=True)) if a != b]
        return "change", place
    short, long = sorted([before, after], key=len)
    place = next(i for i in range(len(long)) if long[:i] + long[i + 1 :] == short)
    return "insert" if after is long else "remove", place


@pytest.mark.parametrize("wrapped", ["plain", "limited", "revised"])
def test_mutation_inserts_removes_and_changes_a_block_anywhere(wrapped, rng):
    space = ChoiceSpace({"w": Repeat(Range(1, 1000), (1, 5))})
    if wrapped == "limited":
        space = within(space, [lambda config: True])
    if wrapped == "revised":
        former = ChoiceSpace({"w": Repeat(Range(1, 1000), (1, 9))})
        space = carry_over(space, [former.describe()], [{"w": [1] * 9}]).space
    parent = [100, 500, 900]
    children = space.configs(space.mutate(space.parse([{"w": parent}] * 400), rng))
    expected = {(kind, place) for kind in ("change", "insert", "remove") for place in range(3)}
    assert {edit(parent, child["w"]) for child in children} == expected | {("insert", 3)}


def test_a_condition_looks_in_its_block_first_and_then_further_out():
    block = {
        "kind": ["conv", "attn"],
        "heads": Options([2], when={"kind": "attn"}),
        "drop": Options([0.1], when="d > 32 and kind == 'conv'"),
    }
    late = Options([1], when={"layers": 2})
    space = ChoiceSpace({"kind": ["x"], "d": [32, 48], "layers": Repeat(block, (1, 2)), "e": late})
    for config in space.configs(space.list_all(100)):
        assert ("e" in config) == (len(config["layers"]) == 2)
        for layer in config["layers"]:
            assert ("heads" in layer) == (layer["kind"] == "attn")
            assert ("drop" in layer) == (config["d"] == 48 and layer["kind"] == "conv")


@pytest.mark.parametrize("when", [{"net.d": 48}, "net.d > 32"])
def test_a_condition_may_name_another_part(when, rng):
    fit = ChoiceSpace({"warmup": Options([5], when=when), "lr": [0.1]})
    space = ProductSpace({"fit": fit, "net": NET})
    for version in (space, space_from_description(space.describe())):
        assert {(c["net"]["d"], "warmup" in c["fit"]) for c in drawn(version)} == {(32, 0), (48, 1)}
    with pytest.raises(InputError, match=r"'warmup': Unknown choice 'net\.d'"):
        fit.sample(1, rng)


def test_a_block_keeps_its_own_rules(rng):
    block = ChoiceSpace({"a": [1, 2, 3], "b": [1, 2, 3]}).with_rules(["a < b"])
    space = space_from_description(ChoiceSpace({"blocks": Repeat(block, (1, 2))}).describe())
    assert len(space.list_all(1000)) == 3 + 9
    configs = space.configs(space.mutate(space.sample(100, rng), rng))
    assert all(block["a"] < block["b"] for config in configs for block in config["blocks"])


@pytest.mark.parametrize(
    "names", ["choice", "choices", "options", "range", "list", "value", "repeat", "repeats length"]
)
def test_a_name_that_only_resembles_a_key_is_a_choices_name(names, rng):
    block = {name: [1, 2] for name in names.split()}
    space = ChoiceSpace({"blocks": Repeat(block, length=2), "group": block})
    for version in (space, space_from_description(space.describe())):
        [config] = version.configs(version.sample(1, rng))
        assert [list(part) for part in (*config["blocks"], config["group"])] == [list(block)] * 3


def nested(depth):
    return {"g": nested(depth - 1)} if depth else [1]


@pytest.mark.parametrize(
    ("child", "message"),
    [
        ({"values": [1, 2], "defualt": 1}, "'x'.*'defualt'. Did you mean 'default'"),
        ({"lo": 1, "hi": 2}, "Unknown key 'lo'"),
        ({"repaet": [1, 2], "length": 2}, "Did you mean 'repeat'"),
        ({"repeat": [1, 2], "lenght": 3}, "Did you mean 'length'"),
        ({"repeat": [1, 2], "when": "a"}, "'length' is missing"),
        ({"repeat": {"a": [1], "b": 2}, "length": 2}, "'x': Choice 'b': expected a list"),
        ({"repeat": [1], "length": [3, 2]}, "greatest length must be .* from 3"),
        ({"repeat": {"repeat": [1], "length": 999}, "length": 999}, "10,000 genes.*smaller"),
        (nested(40), "12 levels deep"),
        ({"a": Repeat([1], 2), "b": Options([1], {"a": 1})}, r"'x\.b'.*another repeat.*max\(a\)"),
        (Repeat({"a": Options([1], "b > 1")}, 2), r"'x\.a': Unknown choice 'b'"),
        (Repeat({"a": [1]}, 2, when="sum(x.a) > 1"), "circle"),
    ],
)
def test_a_bad_tree_names_the_place_and_the_remedy(child, message):
    with pytest.raises(InputError, match=message):
        ChoiceSpace({"x": child})


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("d=32|layers.heads=[2,3]|layers.ffn=[64,64]", r"'layers\[1\].heads', unknown value '3'"),
        ("d=32|layers.heads=[2]|layers.ffn=[64,64]", "'layers' differ in length"),
        ("d=32|layers.heads=2|layers.ffn=[64]", "'layers.heads', expected a list"),
        ({"d": 32, "layers": []}, "'layers', its length is 0, and must be 1 to 6"),
        ({"d": 32, "layers": [{"haeds": 2}]}, r"in 'layers\[0\]'.*Did you mean 'heads'"),
    ],
)
def test_a_bad_architecture_names_the_block(arch, message):
    with pytest.raises(ArchError, match=message):
        NET.parse([arch])


def changed(length=(1, 6), **block):
    return ChoiceSpace(
        {"d": [32, 48], "layers": Repeat({"heads": [2, 4], "ffn": [64, 128]} | block, length)}
    )


@pytest.mark.parametrize(
    ("after", "is_inside"),
    [
        (changed((0, 9), heads=[1, 2, 4]), lambda layers: True),
        (changed((2, 3)), lambda layers: 2 <= len(layers) <= 3),
        (changed(heads=[4]), lambda layers: all(block["heads"] == 4 for block in layers)),
        (changed(act=Options(["a", "b"], default="b")), lambda layers: True),
        (changed(act=Options(["a"], default="b")), lambda layers: False),
    ],
)
def test_results_are_carried_over_to_a_changed_repeat(after, is_inside, tmp_path):
    configs = drawn(NET)
    study = resumed(NET, after, configs, tmp_path)
    assert inside(study) == [is_inside(config["layers"]) for config in configs]
    kept = configs_of(study)
    assert {layer.pop("act", "b") for config in kept for layer in config["layers"]} == {"b"}
    assert kept == configs


@pytest.mark.parametrize(("length", "is_inside"), [((0, 2), True), ((1, 2), False)])
def test_a_new_repeat_has_a_default(length, is_inside, tmp_path):
    after = ChoiceSpace(NET.choices | {"head": Repeat([8, 16], length, default=[])})
    study = resumed(NET, after, [CONFIG], tmp_path)
    assert inside(study) == [is_inside]
    assert configs_of(study) == [CONFIG | {"head": []}]


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (changed(act=["a"]), r"'layers\[0\].act', it has no value"),
        (ChoiceSpace({"d": [32], "layers": Repeat({"heads": [2]}, 2)}), "'ffn' was tried"),
        (ChoiceSpace({"d": [32], "layers": [2]}), "was a repeat and is a choice"),
    ],
)
def test_a_change_that_loses_results_is_refused(after, message, tmp_path):
    with pytest.raises(InputError, match=message):
        resumed(NET, after, [CONFIG], tmp_path)


def test_removing_an_operation_from_a_repeated_cell_keeps_the_results(tmp_path):
    before, after = (
        ChoiceSpace({"c": Repeat(ChainSpace(list(o), 1), (1, 3))}) for o in ("abc", "ca")
    )
    configs = drawn(before)
    study = resumed(before, after, configs, tmp_path)
    assert inside(study) == [{"ops": ["b"]} not in config["c"] for config in configs]
    assert configs_of(study) == configs


@pytest.mark.parametrize("columns", [["d", "layers"], ["d", "layers.heads", "layers.ffn"]])
def test_a_results_file_has_the_flat_names(columns, tmp_path):
    genes = NET.parse(drawn(NET, 10))
    with (file := tmp_path / "results.csv").open("w", newline="") as out:
        rows = [[json.dumps(row[name]) for name in columns] for row in flatten(NET, genes)]
        csv.writer(out).writerows([[*columns, "score"], *([*row, 1] for row in rows)])
    assert NET.configs(read_results(file, NET).genes) == NET.configs(genes)


def test_a_command_gets_an_argument_for_each_item_and_the_blocks_as_json(tmp_path):
    script = (
        "import json, os, sys; "
        "json.dump([sys.argv[2:], os.environ['ARCHSIFT_LAYERS_FFN']], open(sys.argv[1], 'w')); "
        "print(1)"
    )
    study = archsift.Study(NET, path=tmp_path / "run")
    study.enqueue(CONFIG)
    arguments = ["--d", "{d}", "--heads", "{layers.heads}", "--layers", "{layers}"]
    study.optimize([sys.executable, "-c", script, str(tmp_path / "seen"), *arguments], budget=1)
    (*given, blocks), variable = json.loads((tmp_path / "seen").read_text())
    assert given == ["--d", "32", "--heads", "2", "4", "--layers"]
    assert (json.loads(blocks), variable) == (CONFIG["layers"], "[64,128]")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"h0": 2, "h1": 4}, "--heads 2 4"),
        ({"h1": 4}, "--heads 4"),
        ({"h0": -2}, "--heads -2"),
        ({}, ""),
    ],
)
def test_a_flag_stays_while_any_of_its_values_is_active(values, expected):
    command = ["--d", "{d}", "--heads", "{h0}", "{h1}", "{dir}", "data"]
    filled = fill(command, values | {"d": 8, "dir": "out"}, apart=["dir"])
    assert filled == ["--d", "8", *expected.split(), "out", "data"]


def test_optuna_gets_each_list_and_its_summary():
    pytest.importorskip("optuna")
    from archsift.optuna import to_optuna

    study = archsift.Study(NET)
    study.add(CONFIG, 0.5)
    assert to_optuna(study).trials[0].params == {
        "d": 32,
        "layers count": 2,
        "layers.heads": "[2,4]",
        "layers.heads mean": 3,
        "layers.ffn": "[64,128]",
        "layers.ffn mean": 96,
        "layers.heads total": 6,
        "layers.ffn total": 192,
    }


def test_what_is_learned_about_some_blocks_holds_for_a_long_repeat():
    space = ChoiceSpace({"d": [1, 2], "layers": Repeat({"w": [1, 2, 4], "e": [1, 3]}, (20, 48))})
    configs = drawn(space, 220)
    costs = [c["d"] * sum(block["w"] * block["e"] for block in c["layers"]) for c in configs]
    predicted = archsift.fit(space, configs[:20], costs[:20]).predict(configs[20:])
    assert np.corrcoef(predicted, costs[20:])[0, 1] > 0.95


def test_nothing_outside_the_package_asks_which_class_a_space_is():
    check = re.compile(
        r"(isinstance|issubclass)\([^()]*\wSpace\b|case \w+Space\("
        r"|\b(getattr|hasattr|type)\([\w.]*(space|part)\b"
    )
    source = Path(archsift.__file__).parent
    files = [file for file in source.rglob("*.py") if not file.is_relative_to(source / "spaces")]
    assert len(files) > 100
    assert [file.name for file in files if check.search(file.read_text("utf-8"))] == []
