import json
import random
import sys
from pathlib import Path

import hydra
import pytest
from omegaconf import OmegaConf

import archsift
from archsift.runners.command.arguments import fill

TEXTS = [
    *("relu", "a,b", "two words", " padded ", "", "it's", 'say "hi"', "[1,2]", "{a:1}", "f(x)"),
    *("a=b", "1", "1e-3", "1_000", "007", ".5", "inf", "NaN", "True", "null", "größe", "a\nb"),
    *("${oc.env:HOME}", "\\${x}", "${", "C:\\data\\", "\\\\host", "range(1,3)", "~a", "a#b"),
]
OTHERS = [
    *(3, -1e-5, 1e22, True, None, [], {}, [[1, 2], ["a,b", None]], {0: 1.0, 1: 2.5}),
    {"name": "sgd", "lr decay": {"at": [30, 60], "by": "0.1"}, "a:b": "${x}"},
]
SCRIPT = """
import json, hydra, omegaconf

@hydra.main(version_base=None)
def main(config):
    with open("seen.json", "w") as file:
        json.dump(omegaconf.OmegaConf.to_container(config, resolve=True), file)
    print("accuracy=1")

main()
"""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--depth {depth} d={depth}x", "--depth 4 d=4x"),
        ("-v --beta {beta} --beta={beta} opt.beta={beta} --depth {depth}", "-v --depth 4"),
        ("--fast opt.beta={beta} --out runs/{beta}", "--fast"),
        ("--on {on} --off {off} on={on} --off={off}", "--on on=true --off=false"),
        ("{off?--bn:--no-bn} {off?--bn:} --n {on?1:0}", "--no-bn --n 1"),
        ("--sizes {sizes} sizes={sizes} x={none}", "--sizes 3 5 sizes=[3,5] x=null"),
        ("--shift {shift}", "--shift=-1e-05"),
        ('{{depth}} ${env.HOME} {"a":{"b":{depth}}} {}', '{depth} ${env.HOME} {"a":{"b":4}} {}'),
    ],
)
def test_placeholders_suit_argparse_and_hydra(command, expected):
    values = {"depth": 4, "on": True, "off": False, "sizes": [3, 5], "none": None, "shift": -1e-5}
    assert fill(command.split(), values) == expected.split()


def read_by_hydra(values, argument="+{0}={{{0}}}"):
    overrides = fill([argument.format(name) for name in values], values)
    with hydra.initialize(version_base=None):
        return OmegaConf.to_container(hydra.compose(overrides=overrides), resolve=True)


def named(values):
    return {f"v{place}": value for place, value in enumerate(values)}


def test_hydra_reads_the_very_value():
    values = named([*TEXTS, *OTHERS, TEXTS])
    assert repr(read_by_hydra(values)) == repr(values)
    assert read_by_hydra({"kernel": (3, (1, 2))}) == {"kernel": [3, [1, 2]]}


def test_hydra_reads_random_texts_alone_and_nested():
    rng = random.Random(0)
    pieces = [*"\\\\\\'\" ,:=[]{}()$._-+e01a|~é\t", "${", "true", "nan"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(300)]
    values = named([*texts, texts, named(texts)])
    assert read_by_hydra(values) == values


@pytest.mark.parametrize("argument", ["+{0}='{{{0}}}'", '+{0}="{{{0}}}"'])
def test_the_users_own_quotes_are_not_doubled(argument):
    values = named([*TEXTS, "|conv~0|+|none~0|skip~1|"])
    assert read_by_hydra(values, argument) == values


@pytest.mark.parametrize(
    ("argument", "value", "expected"),
    [
        ("key={v}", "conv_3x3", "key=conv_3x3"),
        ("key={v}", "two words", "key=two words"),
        ("key={v}", "C:\\runs/a-1.5", "key=C:\\runs/a-1.5"),
        ("key={v}", ["a", "b"], 'key=["a","b"]'),
        ("key='{v}'", "|a~0|", "key='|a~0|'"),
        ("key={v!raw}", "a,b", "key=a,b"),
        ("key={v!raw}", {"a": 1}, 'key={"a":1}'),
        ("key=runs/{v}", "1", "key=runs/1"),
        ("--key={v}", "a,b", "--key=a,b"),
        ("--key={v}", {"a": (1, 2)}, '--key={"a":[1,2]}'),
        ("--key {v}", (3, 5), "--key 3 5"),
    ],
)
def test_other_scripts_get_plain_text(argument, value, expected):
    assert " ".join(fill(argument.split(), {"v": value})) == expected


@pytest.mark.parametrize("value", ["???", ["???"], {"0": 1}, {"it's": 1}, {None: 1}])
def test_what_hydra_cannot_be_given_is_refused_before_any_trial(value):
    study = archsift.Study(archsift.ChoiceSpace({"v": ["fine", value]}), metric="accuracy")
    with pytest.raises(archsift.InputError, match=r"Hydra.*key=\{v!raw\}"):
        study.optimize([sys.executable, "-c", "pass", "key={v}"], 2)
    assert not study.trials


def test_a_hydra_script_gets_a_cell_and_its_choices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    choices = {"optimizer": [{"name": "sgd", "betas": [0.9, 0.99]}], "tag": ["a,b ${c}"]}
    parts = {"cell": archsift.load_space("nasbench201"), "fit": archsift.ChoiceSpace(choices)}
    study = archsift.Study(archsift.ProductSpace(parts), metric="accuracy", strategy="random")
    Path("train.py").write_text(SCRIPT)
    overrides = ["+arch={arch}", "+cell={cell}", "+optimizer={optimizer}", "++tag={tag}"]
    study.optimize([sys.executable, "train.py", *overrides, "hydra.run.dir={dir}"], 1)
    seen = json.loads(Path("seen.json").read_text())
    assert parts["cell"].configs(parts["cell"].parse([seen.pop("cell")])) == [
        study.best.config["cell"]
    ]
    assert seen == {"arch": study.best.arch, **study.best.config["fit"]}
