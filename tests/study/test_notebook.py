"""A study in Python and in a real notebook kernel: its bar, its summary and its data frame."""

import os
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel

import archsift

SPACE = archsift.ChoiceSpace({"depth": [1, 2, 4, 8], "act": ["relu", "gelu"]})
MARKUP = "<img src=x onerror=alert(1)>"
PRELUDE = """
import os, sys, time, archsift
space = archsift.ChoiceSpace({"depth": list(range(200))})
study = archsift.Study(space, metric="accuracy", strategy="random")
"""


class Cell:
    """A cell's outputs, as a notebook would keep them."""

    def __init__(self, client, code):
        self._client, self._id = client, client.execute(PRELUDE + code)
        self.displays, self.updates, self.errors = {}, 0, []
        self.streams = {"stdout": "", "stderr": ""}

    def follow(self, until=None):
        """Until a display holds that text, or else to the cell's end."""
        while not (until and any(until in text for text in self.shown("text/plain"))):
            message = self._client.get_iopub_msg(timeout=90)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != self._id:
                assert kind != "update_display_data", "an update went to another cell"
            elif kind == "stream":
                self.streams[content["name"]] += content["text"]
            elif kind == "error":
                self.errors.append(content["ename"])
            elif "data" in content:
                key = content.get("transient", {}).get("display_id", len(self.displays))
                assert (key in self.displays) == (kind == "update_display_data")
                self.updates += key in self.displays
                self.displays[key] = content["data"]
            elif content.get("execution_state") == "idle":
                assert not until, (self.displays, self.errors)
                break
        return self

    def shown(self, form):
        return [data[form] for data in self.displays.values()]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    environment = os.environ | {"IPYTHONDIR": str(folder)}
    manager, client = start_new_kernel(120, cwd=folder, env=environment)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_notebook_gets_one_bar_however_many_trials_and_all_that_is_printed(kernel):
    code = """
from tqdm import tqdm
def train(trial):
    print("trial", trial.number)
    for _ in tqdm(range(2), bar_format=f"epochs of {trial.number}: {{n}}"):
        pass
    return trial.number
study.optimize(train, budget=60)
"""
    cell = Cell(kernel[1], code).follow()
    (bar,) = cell.shown("text/html")
    assert '<progress value="1.000"' in bar
    assert "60 of 60 trained, done in" in bar
    assert "Best: accuracy 59 (trial 59)" in bar
    assert cell.streams["stdout"] == "".join(f"trial {n}\n" for n in range(60))
    last_drawn = [line.split("\r")[-1] for line in cell.streams["stderr"].split("\n")[:-1]]
    assert last_drawn == [f"epochs of {n}: 2" for n in range(60)]


def test_the_bar_moves_during_a_training_and_an_interrupt_ends_it(kernel):
    manager, client = kernel
    Cell(client, "study.optimize(lambda trial: 1, budget=1)").follow()
    code = """
kept = study = archsift.Study(space, metric="accuracy", steps=9)
def train(trial):
    trial.report(0.25, 3)
    time.sleep(600)
study.optimize(train, budget=3)
"""
    cell = Cell(client, code).follow(until="Running 0 (step 3 of 9, now 0.25")
    manager.interrupt_kernel()
    assert cell.follow().errors == ["KeyboardInterrupt"]
    (bar,) = cell.shown("text/plain")
    assert "stopped after" in bar
    assert "Running" not in bar
    client.wait_for_ready(90)  # a kernel drops what is sent right after an error
    code = "print(kept); kept.optimize(lambda trial: 1, budget=1, progress=False); kept"
    after = Cell(client, code).follow()
    assert "1 trial (1 interrupted)" in after.streams["stdout"]
    (summary,) = after.shown("text/html")
    assert "1 trial (1 complete)" in summary


def test_a_notebook_shows_a_study_its_frame_and_users_text_as_text(kernel):
    code = f"""
study = archsift.Study(archsift.ChoiceSpace({{"act": [{MARKUP!r}]}}), metric={MARKUP!r})
study.optimize(lambda trial: 0.5, budget=1)
display(study, study.to_dataframe())
"""
    bar, summary, frame = Cell(kernel[1], code).follow().shown("text/html")
    for page in (bar, summary, frame):
        assert "&lt;img" in page
        assert "<img" not in page


def test_a_notebook_shows_the_reports_charts(kernel):
    code = """
from archsift.report import figures
study.optimize(lambda trial: trial.config["depth"], budget=12, progress=False)
charts = figures(study)
print(*charts)
display(*charts.values())
"""
    cell = Cell(kernel[1], code).follow()
    names, images = cell.streams["stdout"].split(), cell.shown("image/svg+xml")
    assert (cell.errors, "progress" in names, len(images)) == ([], True, len(names))
    for image in images:
        assert ElementTree.fromstring(image).tag.endswith("svg")


def text_of(study):
    """The summary's text, and the rows of its table."""
    page = ElementTree.fromstring(study._repr_html_().replace("<br>", "\n"))
    assert not list(page.iter("img"))
    return " ".join(page.itertext()), [[cell.text for cell in row] for row in page.iter("tr")]


def test_a_studys_repr_says_where_it_stands():
    study = archsift.Study(SPACE, "minimize", metric="loss")
    assert repr(study) == "<Study: minimize loss; 0 trials>"
    assert "No trial of this space has a result yet" in text_of(study)[0]
    best = study.add_all(["depth=1|act=relu", "depth=2|act=relu"], [0.5, 0.25])[1]
    study.tell(study.ask(), failed=MARKUP)
    assert repr(study) == (
        f"<Study: minimize loss; 3 trials (2 complete, 1 failed); best 0.25 "
        f"(trial 1, {best.arch!r})>"
    )
    assert f"The latest failure is trial 2: {MARKUP}" in text_of(study)[0]


def test_a_trials_repr_is_short_whatever_it_reported():
    study = archsift.Study(SPACE, metric="m0", steps=200)

    def train(trial):
        for step in range(1, 201):
            trial.report({f"m{n}": step / 600 for n in range(30)}, step)

    study.optimize(train, budget=1)
    text = repr(study.best)
    assert text.startswith("Trial(number=0, state='complete', value=0.333333, step=200, arch=")
    assert len(text) < 200


def test_the_summary_gives_the_leaders_and_says_if_the_lead_may_be_luck():
    study = archsift.Study(SPACE, metric="accuracy")
    archs = ["depth=1|act=relu", "depth=2|act=relu"]
    study.add_all(archs, [0.90, 0.91])
    assert "Trial 1 leads on a single run" in text_of(study)[0]
    study.add_all(archs * 2, [0.92, 0.90, 0.907, 0.92])
    text, rows = text_of(study)
    assert "Trial 1 (3 runs) is tied with trial 0" in text
    assert rows[1:] == [["1", "0.91", "3", archs[1]], ["0", "0.909", "3", archs[0]]]
    assert "color" not in study._repr_html_()


def test_the_summary_gives_the_front_or_else_what_is_nearest_to_the_limits():
    objectives = {"accuracy": "maximize", "ms": "minimize"}
    study = archsift.Study(SPACE, objectives=objectives, limits=["ms<=50"])
    study.add("depth=8|act=relu", {"accuracy": 0.99, "ms": 80})
    assert "No result is known to meet the limits" in text_of(study)[0]
    for depth, accuracy, ms in [(1, 0.5, 10), (2, 0.4, 20), (4, 0.9, 40)]:
        study.add({"depth": depth, "act": "relu"}, {"accuracy": accuracy, "ms": ms})
    shown = [row[:3] for row in text_of(study)[1]]
    assert shown == [["trial", "accuracy", "ms"], ["3", "0.9", "40"], ["1", "0.5", "10"]]
    frame = study.to_dataframe()
    assert frame.query("on_front")["number"].tolist() == [1, 3]
    assert frame["meets_limits"].tolist() == [False, True, True, True]


def test_the_frame_has_a_row_a_trial_and_a_column_a_choice_or_metric():
    study = archsift.Study(SPACE, metric="accuracy", limits=["depth<=8"])
    empty = study.to_dataframe()
    study.optimize(lambda t: {"accuracy": t.config["depth"] / 10, "ms": 5}, budget=3)
    study.tell(study.ask(), failed="out of memory")
    frame, trials = study.to_dataframe(), study.trials
    assert list(frame)[:8] == ["number", "state", "value", "arch", "depth", "act", "accuracy", "ms"]
    assert (len(empty), list(empty)) == (0, [name for name in frame if name != "ms"])
    assert frame[["depth", "act"]].to_dict("records") == [trial.config for trial in trials]
    assert frame["value"][:3].tolist() == (frame["depth"][:3] / 10).tolist()
    assert frame["value"].isna().tolist() == [False, False, False, True]
    assert frame.loc[3, ["state", "cause", "reason"]].tolist() == [
        "failed",
        "told",
        "out of memory",
    ]
    assert frame["depth"].dtype == "int64"
    assert frame["started"][0].timestamp() == pytest.approx(trials[0].started, abs=1e-3)
    for own in (frame, empty):
        assert {"number", "value", "depth", "accuracy"} <= set(own.select_dtypes("number"))


def test_columns_that_share_a_name_are_all_kept():
    space = archsift.ChoiceSpace({name: [1, 2] for name in ("state", "state_", "seed", "lr")})
    study = archsift.Study(space, metric="value")
    study.add({"state": 1, "state_": 2, "seed": 2, "lr": 1}, {"value": 0.5, "lr": 0.1, "state": 7})
    row = study.to_dataframe().iloc[0].to_dict()
    wanted = {"state": "complete", "state__": 1, "state_": 2, "state___": 7, "value": 0.5}
    assert row.items() >= (wanted | {"seed": 2, "seed_": 0, "lr": 1, "lr_": 0.1}).items()
    assert "value_" not in row


def test_conditional_choices_repeats_and_cells_become_columns():
    cell = archsift.load_space("nasbench201")
    space = archsift.ChoiceSpace(
        {
            "opt": ["sgd", "adam"],
            "momentum": archsift.Options([0.5, 0.9], when={"opt": "sgd"}),
            "nesterov": archsift.Options([True, False], when={"opt": "sgd"}),
            "layers": archsift.Repeat({"heads": [2, 4]}, length=(1, 3)),
            "cell": cell,
        }
    )
    study = archsift.Study(space, strategy="random")
    study.optimize(lambda trial: 1, budget=8)
    frame = study.to_dataframe()
    assert set(frame["opt"]) == {"sgd", "adam"}
    assert (frame["momentum"].dtype, frame["nesterov"].dtype) == ("float64", "boolean")
    for trial, row in zip(study.trials, frame.to_dict("records"), strict=True):
        assert pd.isna(row["momentum"]) == (row["opt"] == "adam")
        assert row["layers.heads"] == [layer["heads"] for layer in trial.config["layers"]]
        assert cell.configs(cell.parse([row["cell"]])) == [trial.config["cell"]]
    cells = archsift.Study(archsift.load_space("nasbench101"), strategy="random")
    cells.optimize(lambda trial: 1, budget=2)
    assert cells.to_dataframe()["arch"].tolist() == [trial.arch for trial in cells.trials]


def test_trials_outside_a_changed_space_keep_their_values(tmp_path):
    archsift.Study(SPACE, path=tmp_path).add_all(["depth=8|act=gelu", "depth=1|act=relu"], [1, 2])
    changed = {"depth": [1, 2], "act": ["relu"], "drop": archsift.Options([0.0, 0.1], default=0.0)}
    frame = archsift.Study(archsift.ChoiceSpace(changed), path=tmp_path).to_dataframe()
    assert frame[["depth", "act", "drop", "in_space"]].to_numpy().tolist() == [
        [8, "gelu", 0.0, False],
        [1, "relu", 0.0, True],
    ]


def test_without_pandas_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        archsift.Study(SPACE).to_dataframe()
