"""The manual's examples run, and its reference is whole."""

import inspect
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import test_runner_contract
import test_space_contract
import test_surrogate_contract

import archsift
from archsift.cli import app
from archsift.spaces.loading import KINDS
from archsift.surrogates.predictors import PREDICTORS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL, RECIPES = ROOT / "docs" / "tutorial.md", ROOT / "docs" / "recipes.md"
OWN_TESTS = {TUTORIAL, RECIPES}
FILE_NAME = re.compile(r"# (\w+\.(?:py|toml|yaml))\n")
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_page(cli):
    """Follows a page as a reader would. A block that begins with a file's name is saved as it."""
    Path("train.py").write_text("import sys; print(f'accuracy={float(sys.argv[2]) / 10}')")
    registered = {"kinds": dict(KINDS), "predictors": dict(PREDICTORS)}

    def run_command(line):
        program, *words = (sys.executable if w == "python" else w for w in shlex.split(line))
        if program == sys.executable:
            subprocess.run([program, *words], check=True)
        else:
            assert (program, (ran := cli("", *words)).code) == ("archsift", 0), ran.err

    def run(text):
        names = {"__name__": "__main__"}
        for language, code in BLOCK.findall(text):
            if file := FILE_NAME.match(code):
                Path(file[1]).write_text(code)
                assert language != "toml" or archsift.load_space(file[1])
            elif language == "python":
                exec(code, names)
            elif language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    run_command(line)
            elif language == "csv":
                Path("results.csv").write_text(code)
            else:
                assert language == "text", "only a sample of output is neither run nor saved"
        return names

    yield run
    for registry, before in zip((KINDS, PREDICTORS), registered.values(), strict=True):
        for name in registry.keys() - before.keys():
            del registry[name]


@pytest.mark.parametrize("page", sorted(set(PAGES) - OWN_TESTS), ids=lambda page: page.name)
def test_a_pages_examples_run(page, run_page):
    run_page(page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table] == []


def test_the_tutorial_ends_with_the_winner_as_onnx_within_the_limit(run_page, monkeypatch, request):
    import onnxruntime
    import torch

    # Loading space.py imports the page's train.py into this process.
    monkeypatch.setattr(sys, "path", sys.path.copy())
    request.addfinalizer(lambda: sys.modules.pop("train", None))
    text = TUTORIAL.read_text()
    run_page(text.replace("--budget 7", "--budget 2"))
    study = archsift.Study.load("runs/spirals")
    assert study.spent <= 2
    assert [step for step, _ in study.best.curve] == list(range(1, 11))
    assert {trial.state for trial in study.trials} <= {"complete", "stopped"}
    assert all(trial.metrics["params"] <= 3000 for trial in study.trials)
    assert Path("runs/spirals/report.html").exists()

    # The exported file must have the winner's weights, so it scores as the winner did.
    script = runpy.run_path("train.py")
    torch.manual_seed(0)
    _, (points, labels) = script["spirals"](20_000), script["spirals"](5_000)
    session = onnxruntime.InferenceSession("winner.onnx")
    name = session.get_inputs()[0].name
    answers = [session.run(None, {name: point[None]})[0].argmax() for point in points.numpy()]
    assert np.mean(answers == labels.numpy()) == pytest.approx(study.best.value, abs=1e-3)


def test_the_recipe_for_folds_gives_scikit_learns_mean_and_spares_poor_configs(run_page):
    from sklearn.model_selection import cross_val_score

    names = run_page(RECIPES.read_text().partition("## Cross-validation")[2].partition("\n## ")[0])
    study = names["study"]
    model = names["make_pipeline"](names["StandardScaler"](), names["SVC"](**study.best.config))
    scores = cross_val_score(model, names["x"], names["y"], cv=names["folds"])
    assert study.best.value == pytest.approx(scores.mean())
    assert study.best.value > 0.97
    assert sum(trial.step for trial in study.trials) <= 50 < 5 * len(study.trials)


def test_the_hydra_recipe_gives_the_application_each_trials_choices(run_page):
    run_page(RECIPES.read_text().partition("## Hydra")[2])
    trials = archsift.Study.load("runs/hydra").trials
    assert len(trials) == 3
    for trial in trials:
        assert trial.value == pytest.approx(trial.config["depth"] / 10 - trial.config["lr"])
        assert (trial.dir / ".hydra").is_dir()


def test_the_contributor_pages_examples_pass_the_contract_suites(run_page, tmp_path):
    names = run_page((ROOT / "docs" / "contributing.md").read_text())
    fixtures = {
        "space": names["StagesSpace"](4),
        "rng": np.random.default_rng(0),
        "predictor": "ridge",
        "make": lambda metrics, folder: names["DictRunner"](metrics),
        "tmp_path": tmp_path,
        "is_prior": False,
    }
    for suite in (test_space_contract, test_surrogate_contract, test_runner_contract):
        tests = [test for name, test in vars(suite).items() if name.startswith("test_")]
        assert tests
        for test in tests:
            test(**{name: fixtures[name] for name in inspect.signature(test).parameters})


def test_the_reference_has_every_command_and_option():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs" / "reference.md").read_text()))
    commands = app.commands
    options = {o for c in commands.values() for p in c.params for o in p.opts if o.startswith("--")}
    assert {*commands, *options} - words == set()
