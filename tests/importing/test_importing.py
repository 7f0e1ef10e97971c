import decimal
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import optuna
import pytest

import archsift

CASES = Path(__file__).parents[3] / "shared" / "cases"
SPACE = """[choices]
depth = [2, 4, 8]
act = ["relu", "gelu"]
lr = { low = 1e-4, high = 0.1, log = true }
"""
NEW = "--space s.toml --metric accuracy"


@pytest.fixture
def load(cli):
    """Imports a text, and gives the study's scores and what was said."""
    Path("s.toml").write_text(SPACE)

    def run(text, options=NEW, name="r.csv"):
        Path(name).write_text(text)
        ran = cli(f"import run {name} {options}")
        assert ran.code == 0, ran.err
        return scores(), ran.err

    return run


def scores(folder="run"):
    return [trial.value for trial in archsift.Study.load(folder).trials]


@pytest.mark.skipif(not CASES.is_dir(), reason="the cases are not in ../shared/cases")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(name, [0.9]) for name in ("wandb", "mlflow", "ray", "float32", "model_name")],
        ("optuna", [0.8, 0.81, 0.83, 0.84, 0.85]),  # every COMPLETE row, and not the pruned 0.99
        ("per_epoch", [0.95, 0.8]),
        ("ray_target", "row 4: it ends at 2, and the longest at 4"),
        ("thousands_point", "row 2: latency_ms is '1.250'"),
    ],
)
def test_the_shared_cases(cli, name, expected):
    metric = "value" if name == "optuna" else "accuracy"
    ran = cli(f"import run --metric {metric} --space", CASES / "space.toml", CASES / f"{name}.csv")
    if isinstance(expected, str):
        assert expected in ran.err
        assert not Path("run").exists()
    else:
        assert scores() == pytest.approx(expected)


EXPORTS = {
    "W&B UI": "Name,State,Runtime,act,depth,lr,accuracy,ms\n"
    "a,finished,9,relu,4,0.01,0.7,3\nb,crashed,2,relu,2,0.01,0.99,1\n",
    "W&B API": ",summary,config,name,state\n"
    "0,\"{'accuracy': 0.7, 'ms': 3, 'x': nan, '_wandb': {'runtime': 9}}\","
    "\"{'act': 'relu', 'depth': 4, 'lr': 0.01}\",a,finished\n1,{},{},b,crashed\n",
    "MLflow search_runs": "run_id,experiment_id,status,metrics.accuracy,metrics.ms,metrics.lr,"
    "params.act,params.depth,params.lr,params.note,tags.mlflow.user\n"
    "a,1,FINISHED,0.7,3,0.0002,relu,4,0.01,x,me\nb,1,KILLED,0.99,1,0.1,relu,2,0.01,x,me\n",
    "MLflow UI": "Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,"
    "act,depth,lr,accuracy,ms\n2025-01-01 10:00:00,2.1s,a,n,LOCAL,t.py,me,FINISHED,"
    "relu,4,0.01,0.7,3\n2025-01-01 11:00:00,,b,m,LOCAL,t.py,me,RUNNING,relu,2,0.01,0.99,1\n",
    "Optuna": ",number,value,params_act,params_depth,params_lr,user_attrs_accuracy,user_attrs_ms,"
    "state\n0,0,5,relu,4.0,0.01,0.7,3,COMPLETE\n1,1,,,,,,,FAIL\n",
    "Optuna, named objectives": "number,values_accuracy,values_ms,params_act,params_depth,"
    "params_lr,state\n0,0.7,3,relu,4,0.01,COMPLETE\n1,0.99,1,relu,2,0.01,PRUNED\n",
    "Ray Tune": "trial_id,accuracy,ms,lr,status,config/act,config/depth,config/lr\n"
    "a,0.7,3,0.0002,TERMINATED,relu,4,0.01\nb,0.99,1,0.1,ERROR,relu,2,0.01\n",
    "by hand": "act,depth,lr,accuracy,ms,Status\nrelu,4,0.01,0.7,3,\nrelu,2,0.01,oom,,Failed\n",
    "yes and no": "act,depth,lr,accuracy,ms,done\nrelu,4,0.01,0.7,3,yes\nrelu,2,0.01,0.99,1,no\n",
    "feasible": "act,depth,lr,accuracy,ms,state,is_feasible\n"
    "relu,4,0.01,0.7,3,ok,True\nrelu,2,0.01,0.99,1,ok,False\n",
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_its_finished_run(load, text):
    found, said = load(text)
    best = archsift.Study.load("run").best
    assert (found, best.metrics["ms"]) == ([0.7], 3)
    assert best.config == {"depth": 4, "act": "relu", "lr": 0.01}
    assert "1 runs that did not finish" in said
    assert "Left out a column" not in said


def test_an_export_without_states_says_so(load):
    _, said = load("params.act,params.depth,params.lr,metrics.accuracy\nrelu,4,0.01,0.7")
    assert "no column of states" in said


@pytest.mark.parametrize("metric", ["metrics.top1", "accuracy --column top1"])
def test_the_score_may_have_another_name(load, metric):
    text = "params.act,params.depth,params.lr,metrics.top1\nrelu,4,0.01,0.7"
    assert load(text, f"--space s.toml --metric {metric}")[0] == [0.7]


def runs_that_end(columns, endings):
    """A run for each ending, from row 2 on. Each scores its row's number."""
    rows = [f"{row},4,relu,0.0{row},{ending}" for row, ending in enumerate(endings.split(), 2)]
    return "\n".join([f"accuracy,depth,act,lr,{columns}", *rows])


RAY = "trial_id,done,training_iteration"


@pytest.mark.parametrize(
    ("columns", "endings", "in_doubt"),
    [
        (RAY, "a,False,4 b,False,4 c,True,2", [4]),  # it met its target, or was pruned
        (RAY, "a,True,4 b,False,4 c,False,3 d,True,1", [4, 5]),
        ("trial_id,done", "a,True b,False", [3]),
        ("trial_id,status,training_iteration", "a,TERMINATED,4 b,TERMINATED,1", [3]),
        ("epoch", "20 19 20 1", [3, 5]),
        ("state", "finished converged terminated", [3, 4]),
        ("state,ms", "finished,1 ,1", [3]),
        ("state,status", "ok,ok finished,oom", [3]),
    ],
)
def test_runs_in_doubt_are_named_and_the_answer_is_followed(load, cli, columns, endings, in_doubt):
    Path("r.csv").write_text(runs_that_end(columns, endings))
    for command in (f"import run r.csv {NEW}", f"predict --labels r.csv {NEW}"):
        ran = cli(command)
        assert (ran.code, "--finished all" in ran.err) == (1, True)
        assert list(map(int, re.findall(r"row (\d+):", ran.err))) == in_doubt
    assert "Cannot use --finished '2'" in cli(f"import run r.csv {NEW} --finished 2").err
    assert not Path("run").exists()
    rows = range(2, 2 + len(endings.split()))
    for answer, denied in (("all", []), ("none", in_doubt), (in_doubt[0], in_doubt[1:])):
        cli(f"import run_{answer} r.csv {NEW} --finished {answer}")
        assert scores(f"run_{answer}") == [row for row in rows if row not in denied]


@pytest.mark.parametrize(
    ("columns", "endings", "expected"),
    [
        (RAY, "a,False,4 b,False,4 c,True,4", [2, 3, 4]),
        ("state,epoch", "finished,20 finished,3 crashed,1", [2, 3]),
        ("step", "pretrain finetune", [2, 3]),
    ],
)
def test_nothing_is_asked_where_nothing_is_in_doubt(load, columns, endings, expected):
    assert load(runs_that_end(columns, endings))[0] == expected


def test_a_parameter_is_no_length_and_a_run_that_cannot_count_is_not_asked_about(load):
    header = "params.depth,params.act,params.lr,params.step,metrics.epoch,metrics.accuracy"
    rows = ["4,relu,0.01,1,9,0.7", "2,relu,0.01,5,9,0.8", "5,relu,0.01,1,2,0.9", "8,relu,0.01,1,2,"]
    assert load("\n".join([header, *rows]))[0] == [0.7, 0.8]


def test_rays_log_of_one_trial_counts_once_it_is_known_not_to_have_crashed(load, cli):
    config = {"train_loop_config": {"depth": 4, "act": "relu", "lr": 0.01}}
    shared = {"trial_id": "a", "done": False, "config": config}
    lines = [json.dumps(shared | {"training_iteration": n, "accuracy": n / 4}) for n in (1, 2, 3)]
    Path("result.json").write_text("\n".join(lines))
    assert "row 3: Ray's `done` is false" in cli(f"import run result.json {NEW}").err
    assert load("\n".join(lines), f"{NEW} --finished all", "result.json")[0] == [0.75]


def test_rows_outside_the_space_are_set_aside(load, cli):
    header = "depth,act,lr,accuracy\n"
    Path("r.csv").write_text(f"{header}5,relu,0.01,1\n")
    assert "No finished run lies in the space" in cli(f"import run r.csv {NEW}").err
    assert not Path("run").exists()
    found, said = load(f"{header}4,relu,0.01,1\n5,relu,0.01,2\n4,relu,0.1000001,3\n4,,0.01,4\n")
    assert found == [1]
    assert re.search(r"3 runs outside the space.*row 3.*'depth', unknown value '5'", said)


def test_single_precision_values_are_inside_and_a_default_needs_no_column(load):
    more = "drop = [0.3, 'off']\nwidth = { values = [8, 16], default = 16 }"
    Path("s.toml").write_text(SPACE + more)
    rows = [f"vgg,4,relu,{float(np.float32(lr))},{float(np.float32(0.3))},1" for lr in (1e-4, 0.1)]
    load("\n".join(["arch,depth,act,lr,drop,accuracy", *rows]))
    configs = [trial.config for trial in archsift.Study.load("run").trials]
    assert [(c["lr"], c["drop"], c["width"]) for c in configs] == [(1e-4, 0.3, 16), (0.1, 0.3, 16)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("4,0,1,.3 4,0,2,.9 4,0,3,.8", [0.8]),
        ("4,0,3,.8 4,0,1,.3 4,0,2,.9", [0.8]),
        ("4,0,1,.3 4,1,1,.4 4,0,2,.8 4,1,2,.7", [0.8, 0.7]),  # seeds
        ("4,0,1,.3 4,0,1,.4 4,0,2,.8 4,0,2,.7", [0.8, 0.7]),  # repeats side by side
        ("4,0,1,.3 4,0,2,.6 4,0,1,.4 4,0,2,.5", [0.6, 0.5]),  # one after the other
        ("4,0,20,.8 4,0,20,.7", [0.8, 0.7]),
        ("4,0,1, 4,0,1,.3 4,0,2,.8 4,0,2,", [0.8]),  # training metrics on rows of their own
        ("4,0,1,.9 4,0,2,nan 2,0,2,.5", [0.5]),  # no older score stands in for the last
    ],
)
def test_a_row_an_epoch_is_a_curve(load, rows, expected):
    lines = [f"relu,0.01,{row}" for row in rows.split()]
    assert load("\n".join(["act,lr,depth,seed,epoch,accuracy", *lines]))[0] == expected


def test_a_short_curve_is_in_doubt_however_short(load, cli):
    rows = ["4,1,.3", "4,2,.6", "4,1,.4", "4,2,.5", "4,3,.7", "8,1,.99"]
    text = "\n".join(["act,lr,depth,epoch,accuracy", *(f"relu,0.01,{row}" for row in rows)])
    Path("r.csv").write_text(text)
    assert re.findall(r"row (\d):", cli(f"import run r.csv {NEW}").err) == ["3", "7"]
    assert load(text, f"{NEW} --finished 3")[0] == [0.6, 0.7]


def through_excel(text, rounding):
    digits = decimal.Context(prec=15, rounding=rounding)
    return re.sub(r"\d+\.\d+", lambda number: f"{digits.create_decimal(number[0]):f}", text)


@pytest.mark.parametrize("rounding", [decimal.ROUND_DOWN, decimal.ROUND_HALF_UP])
def test_a_file_is_known_again_with_fifteen_digits(load, cli, rounding):
    numbers = np.random.default_rng(0).uniform(0.001, 0.1, (200, 3)).tolist()
    text = "\n".join(["depth,act,lr,accuracy,ms", *(f"4,relu,{a},{b},{c}" for a, b, c in numbers)])
    load(text)
    for written in (text, cli("trials run").out):
        assert through_excel(written, rounding) != written
        _, said = load(through_excel(written, rounding))
        assert "Added 0 results, and amended the metrics of 0. Left out 200 known" in said


def test_an_old_row_undoes_no_correction(load):
    rows = [f"4,relu,0.0{n},0.{n},{n}" for n in range(1, 5)]
    text = "\n".join(["depth,act,lr,accuracy,ms", *rows])
    load(text)
    study = archsift.Study.load("run")
    study.forget([0, 3])
    study.retry(3)
    study.amend({1: {"accuracy": 0.25}, 2: {"ms": 7}})
    before = study.trials
    assert "Left out 4 known" in load(text)[1]
    assert study.trials == before


def test_what_we_write_we_read(cli):
    space = archsift.RealSpace([-2, -2], [-1, -1])
    study = archsift.Study(space, path="run", metric="accuracy", strategy="random")
    for _ in range(6):
        study.ask()
    for number in range(3):
        study.tell(number, 0.5 + number / 10)
    study.tell(3, failed="-9")
    study.forget(2)
    study.retry(4)
    archsift.Study(space, path="copy", metric="accuracy")
    for name, flag in (("r.csv", ""), ("r.json", "--json")):
        Path(name).write_text(cli(f"trials run {flag}").out)
        assert "4 runs that did not finish" in cli(f"import copy {name}").err
        assert scores("copy") == [0.5, 0.6]
    header, row = cli("ask run").out.splitlines()
    assert "'-" in row
    Path("r.csv").write_text(f"{header},accuracy\n{row},0.1")
    assert "Added 1" in cli("import copy r.csv").err


def test_another_study_is_imported_with_its_metric_and_direction(load, cli):
    load(
        "depth,act,lr,cost\n4,relu,0.01,1\n2,relu,0.01,2", "--space s.toml --metric cost --minimize"
    )
    archsift.Study.load("run").forget(0)
    assert "will minimize cost" in cli("import copy run --space s.toml").err
    assert scores("copy") == [2]


def optuna_study(name, directions):
    def train(trial):
        depth = trial.suggest_int("depth", 2, 4, step=2)
        trial.suggest_categorical("act", ["gelu", "relu"])
        trial.set_user_attr("ms", trial.suggest_float("lr", 1e-4, 0.1, log=True))
        if trial.number == 1:
            raise optuna.TrialPruned
        return [depth + index for index in range(len(directions))]

    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(
        storage="sqlite:///o.db", study_name=name, directions=directions, sampler=sampler
    )
    study.optimize(train, 5)
    return study.get_trials(states=[optuna.trial.TrialState.COMPLETE])


def test_an_optuna_storage_is_read_and_left_as_it_was(load, cli):
    assert "no Optuna storage" in cli("import run sqlite:///o.db --space s.toml").err
    assert not Path("o.db").exists()
    theirs = optuna_study("one", ["minimize"])
    before = Path("o.db").read_bytes()
    assert "will minimize" in cli("import run sqlite:///o.db --space s.toml").err
    assert [(t.config, t.value, t.metrics["ms"]) for t in archsift.Study.load("run").trials] == [
        (t.params, t.value, t.user_attrs["ms"]) for t in theirs
    ]
    assert "Added 0" in cli("import run o.db").err
    top = cli("predict --space s.toml --labels sqlite:///o.db --metric value --top 1").rows
    assert float(top[0]["predicted"]) < 3
    cli(f"ask other {NEW}")
    assert "was set to minimize" in cli("import other sqlite:///o.db").err
    assert scores("other") == [None]
    assert Path("o.db").read_bytes() == before


@pytest.mark.parametrize("source", ["sqlite:///o.db", "r.csv"])
@pytest.mark.parametrize("form", [list, tuple, "named"])
def test_a_run_that_breaks_optunas_constraints_is_left_out(load, cli, source, form):
    study = optuna.create_study(storage="sqlite:///o.db", direction="maximize")
    trials = optuna.create_study()  # in memory, where numbers keep NumPy's type
    for value, excess in enumerate([-1e-7, 0, 1e-7, np.inf, -np.inf]):
        attributes = {"constraints:ms": excess}
        if form != "named":
            attributes = {"constraints": form(np.array([-2.5, excess]))}
        params = {"depth": 4, "act": "relu", "lr": 0.01}
        kinds = {n: optuna.distributions.CategoricalDistribution([v]) for n, v in params.items()}
        trial = optuna.trial.create_trial(
            value=value, params=params, distributions=kinds, system_attrs=attributes
        )
        study.add_trial(trial), trials.add_trial(trial)
    trials.trials_dataframe().to_csv("r.csv")
    assert "2 infeasible" in cli(f"import run {source} --space s.toml").err
    assert scores() == [0, 1, 4]


def test_one_of_several_optuna_studies_and_objectives_is_chosen(load, cli):
    optuna_study("one", ["minimize"])
    theirs = optuna_study("two", ["minimize", "maximize"])
    command = "import run sqlite:///o.db --space s.toml"
    assert "one, two. Choose one with --study" in cli(command).err
    assert "values_0, values_1" in cli(f"{command} --study two").err
    assert cli(f"{command} --study two --metric accuracy --column values_1").code == 0
    assert scores() == [trial.values[1] for trial in theirs]


def test_a_workbook_has_titles_percentages_and_several_sheets(load, cli):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for title, accuracy in (("May", 0.931), ("June", 0.5)):
        sheet = book.create_sheet(title)
        for row in (["Runs"], [], ["Depth", "Act", "LR", "Accuracy"], [4, "relu", 0.01, accuracy]):
            sheet.append(row)
        sheet["D4"].number_format = "0%"
        book.save(f"{title}.xlsx")
    assert cli(f"import run May.xlsx {NEW}").code == 0
    assert "May, June. Choose one with --sheet" in cli("import run June.xlsx").err
    cli("import run June.xlsx --sheet June")
    assert scores() == [93.1, 50]


def test_predict_learns_from_finished_runs_only(load, cli):
    rows = [f"finished,{d},relu,0.0{n},{d / 10}" for d in (2, 4, 8) for n in (1, 2)]
    text = "\n".join(["State,depth,act,lr,accuracy", *rows, "crashed,2,relu,0.03,99"])
    Path("r.csv").write_text(f"{text}\ngave up,2,relu,0.04,oom")
    ran = cli(f"predict {NEW} --labels r.csv --top 1 --finished none")
    assert "depth=8" in ran.rows[0]["arch"]
    assert "on 6 labels" in ran.err
