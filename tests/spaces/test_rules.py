import itertools
from pathlib import Path

import numpy as np
import optuna
import pytest

import archsift
import archsift.optuna
from archsift import ChoiceSpace, InputError, Options, Range, Repeat, Study
from archsift.spaces import space_from_description

SPACE = ChoiceSpace(
    {
        "a": Range(-3, 3),
        "b": [0, 1, 2, 4],
        "act": ["relu", "gelu", None],
        "bias": [True, False],
        "widths": Repeat([1, 2, 3], length=(1, 4)),
        "layers": Repeat({"heads": [1, 2, 4], "kind": ["full", "local"]}, length=(1, 3)),
        "stages": Repeat({"c": [1, 2], "blocks": Repeat({"k": [1, 2, 3]}, (1, 2))}, length=(1, 2)),
        "momentum": Options([0.5, 0.9], when={"act": "relu"}),
    }
)
FLAT = ChoiceSpace({"d": [24, 32, 48], "heads": [2, 3, 5]})
DEEP = ChoiceSpace(
    {
        "d": [192, 256, 320, 384],
        "layers": Repeat(
            {"heads": [2, 3, 4, 5, 6, 8], "ffn": [128, 256, 512, 1024], "act": ["relu", "gelu"]},
            length=48,
        ),
    }
)
DEEP_RULES = ["d % layers.heads == 0", "never_shrinks(layers.ffn)", "sum(layers.ffn) <= 12k"]


def column(config, name):
    return [layer[name] for layer in config["layers"]]


def kernels(config):
    return [block["k"] for stage in config["stages"] for block in stage["blocks"]]


def drawn(space, n=300):
    genes = space.sample(n, np.random.default_rng(0))
    return genes, space.configs(genes)


def size(config):
    assert config["d"] % config["heads"] == 0
    return {"params": config["d"] * config["heads"]}


NUMBERS = {
    "a": lambda c: c["a"],
    "b": lambda c: c["b"],
    "2": lambda c: 2,
    "0.004k": lambda c: 4,
    "len(layers)": lambda c: len(c["layers"]),
    "len(widths)": lambda c: len(c["widths"]),
    "sum(widths)": lambda c: sum(c["widths"]),
    "widths[-1]": lambda c: c["widths"][-1],
    "layers.heads[0]": lambda c: column(c, "heads")[0],
    "min(layers.heads)": lambda c: min(column(c, "heads")),
    "max(a * layers.heads)": lambda c: max(c["a"] * heads for heads in column(c, "heads")),
    "sum(layers.kind == 'full')": lambda c: column(c, "kind").count("full"),
    "sum(a > 0 or layers.heads > 1)": lambda c: sum(
        c["a"] > 0 or h > 1 for h in column(c, "heads")
    ),
    "sum(len(stages.blocks))": lambda c: len(kernels(c)),
    "stages.blocks.k[-1][-1]": lambda c: kernels(c)[-1],
    "sum(stages.c * stages.blocks.k)": lambda c: sum(
        stage["c"] * block["k"] for stage in c["stages"] for block in stage["blocks"]
    ),
}
CONDITIONS = {
    "bias": lambda c: c["bias"],
    "act in ['relu', None]": lambda c: c["act"] != "gelu",
    "b not in (0, 4)": lambda c: c["b"] in (1, 2),
    "'local' in layers.kind": lambda c: "local" in column(c, "kind"),
    "any(widths > b)": lambda c: max(c["widths"]) > c["b"],
    "all(b % layers.heads == 0)": lambda c: all(c["b"] % h == 0 for h in column(c, "heads")),
    "never_shrinks(widths)": lambda c: c["widths"] == sorted(c["widths"]),
    "never_grows(stages.blocks.k)": lambda c: kernels(c) == sorted(kernels(c), reverse=True),
}


def random_number(rng, depth):
    """The rule's text, and Python's for the same."""
    if not depth or rng.random() < 0.3:
        text = str(rng.choice(list(NUMBERS)))
        return text, f"NUMBERS[{text!r}](c)"
    forms = ["({} + {})", "({} - {})", "{} * {}", "abs({}) ** 2 - {}", "max({}, -{})"]
    forms += [f"({{}} {sign} (1 + abs({{}})))" for sign in ("/", "//", "%")]
    return both(rng.choice(forms), random_number(rng, depth - 1), random_number(rng, depth - 1))


def random_condition(rng, depth):
    if depth and rng.random() < 0.7:
        form = rng.choice(["({} and {})", "({} or {})", "(not {} or {})", "(not ({} and {}))"])
        return both(form, random_condition(rng, depth - 1), random_condition(rng, depth - 1))
    if rng.random() < 0.4:
        text = str(rng.choice(list(CONDITIONS)))
        return text, f"CONDITIONS[{text!r}](c)"
    form = rng.choice(["{} < {}", "{} >= {}", "{} == {}", "{} != {}", "0 <= {} <= {}"])
    return both(f"({form} + 0 * a)", random_number(rng, 2), random_number(rng, 2))


def both(form, left, right):
    text, python = (form.format(*sides) for sides in zip(left, right, strict=True))
    return text, python.replace("0 * a", "0")


def assert_means(text, as_condition, as_rule, n):
    """`text` gives these answers as the `when` of a choice, and as a rule of the space."""
    # A `when` takes the length of an inner repeat only by that repeat's name.
    when = text.replace("len(stages.blocks)", "stages.blocks")
    space = ChoiceSpace(SPACE.choices | {"probe": Options([0, 1], when=when)})
    _, configs = drawn(space, n)
    assert ["probe" in config for config in configs] == list(map(as_condition, configs)), text
    ruled = space_from_description(SPACE.describe() | {"rules": [text]})
    genes, configs = drawn(SPACE, n)
    assert ruled.is_valid(genes).tolist() == list(map(as_rule, configs)), text


def test_random_rules_agree_with_python():
    rng = np.random.default_rng(0)
    for _ in range(300):
        text, python = random_condition(rng, 2)
        in_python = eval(f"lambda c: bool({python})")
        assert_means(text, in_python, in_python, 60)


@pytest.mark.parametrize(
    ("text", "as_condition", "as_limit"),
    [
        ("momentum > 0.6", lambda c: c.get("momentum") == 0.9, lambda c: c.get("momentum") != 0.5),
        (
            "not momentum > 0.6 or bias",
            lambda c: c.get("momentum") == 0.5 or c["bias"],
            lambda c: c.get("momentum") != 0.9 or c["bias"],
        ),
        ("widths[2] > 1", lambda c: c["widths"][2:3] > [1], lambda c: c["widths"][2:3] != [1]),
        ("not a / b > 9", lambda c: c["b"] != 0, lambda c: c["b"] != 0),
        ("b == 0 or a % b < 9", lambda c: True, lambda c: True),
    ],
)
def test_absent_choices_and_division_by_zero(text, as_condition, as_limit):
    assert_means(text, as_condition, as_limit, 300)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1", "Write =="),
        ("a + 1", "`a + 1` is no comparison"),
        ("b", "`b` is no comparison"),
        ("act", "`act` is no comparison"),
        ("a > 1 & b > 1", "at character 7, has no meaning here. Write `and`"),
        ("a <= 20MB", "'20MB' is not a finite number"),
        ("a <= 1,000", "without commas"),
        ("b % heads == 0", "Did you mean 'layers.heads'"),
        ("act == relu", "Text goes in quotes"),
        ("act == 'rleu'", "never 'rleu'. Did you mean 'relu'"),
        ("3 in layers.heads", "never 3"),
        ("act * 2 < 3", "'act' is a choice that is not a number"),
        ("2 * latency <= 5", "a measured metric stands only in a limit such as"),
        ("widths < layers.heads", "unrelated repeats"),
        ("sum(a) < 3", "is given a single value"),
        ("len(a) < 3", "needs a repeat"),
        ("widths[4] < 3", "past the end"),
        ("layers[0].heads < 3", "Put an index after the whole name"),
        ("__import__('os') == a", "there is no function"),
        ("a < 9**9**9", "meets a < 9**9**9"),
        ("-" * 1500 + "a < 1", "100 operations deep"),
        ("a < 1" + " and a < 1" * 300, "2,000 characters"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_rule_names_the_place_and_the_remedy(text, message, tmp_path):
    with pytest.raises(InputError) as error:
        Study(SPACE, limits=[text], path=tmp_path / "run")
    assert message in str(error.value)
    assert not (tmp_path / "run").exists()


def test_a_name_that_looks_like_arithmetic_is_read_whole_if_it_is_known():
    space = ChoiceSpace({"a": [2, 8], "b": [1, 2], "lambda": [1, 2], "lr-decay": [1, 3]})
    study = Study(space, limits=["a/b<=1", "lr-decay-lambda == 1", "val/loss@5<=3"])
    assert study.required_metrics == ["val/loss@5"]
    assert study.ask().config == {"a": 2, "b": 2, "lambda": 2, "lr-decay": 3}


def fits_deep(config):
    widths = column(config, "ffn")
    divides = all(config["d"] % heads == 0 for heads in column(config, "heads"))
    return divides and widths == sorted(widths) and sum(widths) <= 12_000


def test_a_long_repeat_is_drawn_and_mutated_within_its_rules():
    space = DEEP.with_rules(DEEP_RULES)
    genes, configs = drawn(space)
    children = space.mutate(genes, np.random.default_rng(0))
    assert all(map(fits_deep, configs + space.configs(children)))
    assert (children != genes).any(1).all()
    assert np.median((children != genes).sum(1)) <= 3
    assert len({tuple(column(config, "ffn")) for config in configs}) > 150
    assert np.unique([config["d"] for config in configs], return_counts=True)[1].min() > 40


def test_rules_do_not_favour_short_repeats():
    space = ChoiceSpace({"heads": Repeat([2, 3], length=(1, 20))}).with_rules(["8 % heads == 0"])
    assert np.mean([len(config["heads"]) for config in drawn(space)[1]]) > 9


@pytest.mark.parametrize(
    ("name", "bound", "totals"), [("ffn", "<= 6272", {6144, 6272}), ("heads", "== 100", {100})]
)
def test_a_total_at_the_edge_is_reached(name, bound, totals):
    _, configs = drawn(DEEP.with_rules([f"sum(layers.{name}) {bound}"]), 20)
    assert {sum(column(config, name)) for config in configs} <= totals


def test_a_rule_that_nothing_meets_is_named():
    with pytest.raises(InputError, match=r"meets sum\(layers.ffn\) <= 6k\. "):
        DEEP.with_rules([*DEEP_RULES[:2], "sum(layers.ffn) <= 6k"])
    with pytest.raises(InputError, match=r"meets never_shrinks\(layers.ffn\) and layers"):
        DEEP.with_rules(["never_shrinks(layers.ffn)", "layers.ffn[0] > layers.ffn[-1]"])


def test_all_that_draws_from_a_space_obeys_its_rules():
    space = space_from_description(FLAT.with_rules(["d % heads == 0"]).describe())
    allowed = {f"d={d}|heads={h}" for d, h in itertools.product([24, 32, 48], [2, 3]) if d % h == 0}
    assert set(space.format(space.list_all(100))) == set(archsift.select(space, 9)) == allowed
    found = archsift.minimize(lambda configs: [-c["heads"] for c in configs], space, evaluations=99)
    assert found.value == -3
    study = Study(space)
    study.optimize(lambda trial: 1, budget=9)
    assert {trial.arch for trial in study.trials} == allowed
    sampled = optuna.create_study(sampler=archsift.optuna.Sampler(space=space, seed=0))
    sampled.optimize(lambda trial: archsift.optuna.suggest(trial) in allowed, 12)
    assert all(trial.value for trial in sampled.trials)


def test_rules_leave_the_first_space_and_its_kind_as_they_are():
    ruled = FLAT.with_rules(["d % heads == 0"]).with_facts(size).with_rules(["d > 24"])
    assert isinstance(ruled, ChoiceSpace)
    assert ruled.fact_names == ["params"]
    assert sorted(archsift.select(ruled, 9)) == ["d=32|heads=2", "d=48|heads=2", "d=48|heads=3"]
    assert len(archsift.select(FLAT, 9)) == 9


@pytest.mark.parametrize("space", [archsift.BitSpace(12), archsift.RealSpace(0, 1, size=3)])
def test_the_mutants_of_a_vector_meet_a_predicate(space):
    allowed = Study(space, limits=[lambda config: config["x"][0] < 0.5]).allowed_space
    children = allowed.mutate(drawn(allowed)[0], np.random.default_rng(0))
    assert max(config["x"][0] for config in space.configs(children)) < 0.5


def test_the_rules_of_a_space_file_narrow_and_widen_a_study(cli):
    search = "search --space s.toml --metric score --budget 4 --out run -- echo score={n}"
    for rules, values, best in [
        (["n + m < 4"], [1, 2, 3, 4], "n=2|m=1"),
        ([], [1, 2, 3, 4], "n=4|m=1"),
        (["n % 2 == m"], [1, 2, 3, 4], "n=3|m=1"),
        (["n % 2 == 0"], [1, 2, 3], "n=2|m=1"),
    ]:
        Path("s.toml").write_text(f"rules = {rules}\n[choices]\nn = {values}\nm = [1]")
        assert cli(search).rows[0]["arch"] == cli("status run").rows[0]["arch"] == best
    assert cli("select --space s.toml -n 4 --limit 2*n>m").rows == [{"arch": "n=2|m=1"}]


@pytest.mark.parametrize("divides", ["d % heads == 0", lambda c: c["d"] % c["heads"] == 0])
def test_no_fact_is_computed_for_what_a_rule_or_predicate_rejects(divides):
    space = ChoiceSpace({"d": Range(8, 400), "heads": [5, 7, 11]}).with_facts(size)
    study = Study(space, limits=["params + d <= 2k", divides])
    study.add({"d": 9, "heads": 5}, 1e9)
    study.optimize(lambda trial: trial.config["d"], budget=12)
    assert [study.meets_limits(trial) for trial in study.trials] == [False] + [True] * 12
    assert len(archsift.select(space, 5, limits=["params <= 2k", divides])) == 5


def test_a_predicate_sees_only_what_the_rules_on_choices_allow():
    assert Study(FLAT, limits=[size, "d % heads == 0"]).ask()


def test_the_allowed_space_takes_facts():
    space = Study(FLAT, limits=["d % heads == 0"]).allowed_space.with_facts(size)
    assert space.fact_names == ["params"]
    assert archsift.select(space, 9, limits=["params > 100"]) == ["d=48|heads=3"]


def test_a_reader_judges_a_mixed_rule_from_the_recorded_facts(tmp_path):
    limits = ["d % heads == 0", "params / d <= 2"]
    study = Study(FLAT.with_facts(size), limits=limits, path=tmp_path)
    study.add_all(["d=48|heads=3", "d=32|heads=5", "d=24|heads=2"], [3, 2, 1])
    reader = Study.load(tmp_path)
    reader.add("d=32|heads=2", 4)
    assert [reader.meets_limits(trial) for trial in reader.trials] == [False, False, True, None]
    assert reader.best.arch == "d=24|heads=2"
    assert Study(FLAT.with_facts(size), path=tmp_path).best.arch == "d=32|heads=2"
    narrowed = ChoiceSpace({"d": [24, 48], "heads": [2, 3]}).with_facts(size)
    assert Study(narrowed, path=tmp_path).best == Study.load(tmp_path).best == reader.trials[2]
