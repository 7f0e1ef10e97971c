"""The manual's examples run, and its reference is whole."""

import inspect
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import test_predictor_contract
import test_runner_contract
import test_space_contract

import archsift
from archsift.cli import app
from archsift.predictors.model import PREDICTORS
from archsift.spaces.files import KINDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_page(cli):
    Path("train.py").write_text("import sys; print(f'accuracy={float(sys.argv[2]) / 10}')")
    registered = {"kinds": dict(KINDS), "predictors": dict(PREDICTORS)}

    def run(page):
        names = {"__name__": "__main__"}
        for language, code in BLOCK.findall(page.read_text()):
            if language == "python":
                exec(code, names)
            elif language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    program, *words = (
                        sys.executable if w == "python" else w for w in shlex.split(line)
                    )
                    assert (program, (ran := cli("", *words)).code) == ("archsift", 0), ran.err
            else:
                Path(code.split()[1] if language == "toml" else "results.csv").write_text(code)
                assert language == "csv" or archsift.load_space(code.split()[1])
        return names

    yield run
    for registry, before in zip((KINDS, PREDICTORS), registered.values(), strict=True):
        for name in registry.keys() - before.keys():
            del registry[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, run_page):
    run_page(page)
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_the_contributor_pages_examples_pass_the_contract_suites(run_page, tmp_path):
    names = run_page(ROOT / "docs" / "contributing.md")
    fixtures = {
        "space": names["StagesSpace"](4),
        "rng": np.random.default_rng(0),
        "predictor": "ridge",
        "make": lambda metrics, folder: names["DictRunner"](metrics),
        "tmp_path": tmp_path,
    }
    for suite in (test_space_contract, test_predictor_contract, test_runner_contract):
        tests = [test for name, test in vars(suite).items() if name.startswith("test_")]
        assert tests
        for test in tests:
            test(**{name: fixtures[name] for name in inspect.signature(test).parameters})


def test_the_reference_has_every_command_and_option():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs" / "reference.md").read_text()))
    commands = app.commands
    options = {o for c in commands.values() for p in c.params for o in p.opts if o.startswith("--")}
    assert {*commands, *options} - words == set()
