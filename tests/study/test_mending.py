"""Retrying, forgetting and amending trials, and changing a study's space, goal or script."""

import json
import math
import random
import re
import shutil
import sys
import threading
from pathlib import Path

import pytest

import archsift
from archsift.runners import Cause
from archsift.search import STRATEGIES
from archsift.search.bayesian import GuidedSearch

SPACE = archsift.ChoiceSpace({"n": list(range(40)), "act": ["relu", "gelu"]})


def size(trial):
    return trial.config["n"]


def states(study):
    return [trial.state for trial in study.trials]


def test_a_retried_trial_keeps_its_number_and_seed_and_its_budget_comes_back():
    study = archsift.Study(SPACE)
    study.optimize(lambda trial: 1 / (trial.number % 2), budget=4)
    before = study.trials
    assert [trial.cause for trial in before] == [Cause.EXCEPTION, None] * 2
    assert (study.retry(), study.spent) == ([0, 2], 2)
    study.optimize(size, budget=4, same_task=True)
    assert [(t.arch, t.seed) for t in study.trials] == [(t.arch, t.seed) for t in before]
    assert [t.value for t in study.trials] == [size(before[0]), 1, size(before[2]), 1]
    with pytest.raises(archsift.InputError, match="Trial 1 is complete"):
        study.retry([1])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_mended_score_leaves_no_trace_in_an_open_studys_proposals(strategy, tmp_path):
    study = archsift.Study(SPACE, strategy=strategy, path=tmp_path / "open")
    study.add_all([{"n": n, "act": "relu"} for n in range(0, 40, 2)], range(20))
    study.tell(study.ask(budget=4), 1)
    study.amend({number: -number for number in range(20)})
    reopened = archsift.Study.load(shutil.copytree(tmp_path / "open", tmp_path / "copy"))
    for _ in range(3):
        assert study.ask(budget=4).arch == reopened.ask(budget=4).arch


def test_a_forgotten_trial_stays_in_the_record_and_can_come_back():
    study = archsift.Study(SPACE, metric="accuracy")
    study.optimize(lambda trial: [0.5, 99, 0.7][trial.number], budget=3)
    study.forget(1)
    assert (study.best.number, states(study)[1], study.spent) == (2, "forgotten", 3)
    study.amend({1: {"Accuracy": 0.99}})
    assert (study.best.number, study.best.metrics) == (1, {"accuracy": 0.99})


def test_only_a_score_completes_a_failed_trial():
    study = archsift.Study(SPACE, metric="accuracy")
    study.tell(study.ask(), {"accuracy": 0.2}, failed="the disk was full")
    with pytest.raises(archsift.InputError, match="amend its score, 'accuracy'"):
        study.amend({0: {"acuracy": 0.9}})
    study.amend({0: {"accuracy": 0.9}})
    assert (study.best.value, study.best.reason) == (0.9, None)


def test_the_commands_mend_a_study(cli):
    Path("s.toml").write_text("[choices]\nn = [1, 2, 3]")
    Path("train.py").write_text("import os, sys; os.stat(sys.argv[1]); print('a=' + sys.argv[1])")
    Path("1").touch()
    search = "search --space s.toml --metric a --budget 3 --out run"
    train = ["--", sys.executable, "train.py", "{n}"]
    assert cli(search, *train).rows[0]["a"] == "1.0"
    assert re.search(r"nothing to train.*failed: `retry`", cli(search, *train).err)
    Path("2").touch(), Path("3").touch()
    assert cli(f"{search} --start-with n=2", *train).rows[0]["a"] == "2.0"
    assert cli("retry run").code == 0
    best = cli(search, *train).rows[0]
    assert (best["a"], best["trainings"]) == ("3.0", "3")
    assert cli(f"forget run {best['number']}").code == 0
    assert cli("status run").rows[0]["a"] == "2.0"
    assert cli(f"amend run {best['number']} a=-1").code == 0
    assert cli(f"{search} --minimize", *train).rows[0]["a"] == "-1.0"
    assert cli(f"{search} --maximize", *train).rows[0]["a"] == "2.0"
    assert "Trial 7 is not among" in cli("forget run 7").err


def test_a_trial_that_was_never_told_is_shown_and_can_be_handed_out_again(cli):
    Path("s.toml").write_text("[choices]\nn = [1, 2, 3]")
    first = cli("ask run --space s.toml --budget 1").rows
    spent = cli("ask run")
    assert (spent.code, "[0] were asked for and not told" in spent.err) == (3, True)
    assert json.loads(cli("status run --json").out)["untold"] == 1
    cli("retry run 0")
    assert cli("ask run").rows == first


def test_an_outage_stops_the_search_and_costs_no_budget():
    study, calls = archsift.Study(SPACE), []

    def unmounted(trial):
        calls.append(trial.number)
        return size(trial) if len(calls) == 1 else Path("/no/data").read_text()

    with pytest.raises(archsift.TrialsFailing, match="Something outside the search"):
        study.optimize(unmounted, budget=30)
    assert (len(calls), study.spent) == (7, 1)
    study.optimize(size, budget=30, same_task=True)
    assert (states(study).count("complete"), states(study).count("failed")) == (30, 0)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_goes_on_where_most_of_a_space_truly_fails(seed):
    study = archsift.Study(SPACE, seed=seed, strategy="random")
    study.enqueue({"n": 0, "act": "relu"})
    study.optimize(lambda trial: math.nan if size(trial) % 4 else 1, budget=40)
    assert study.spent == len(study.trials) == 40
    assert sum(trial.origin == "control" for trial in study.trials) <= 2


def test_a_dict_with_no_metric_named_is_kept():
    study = archsift.Study(SPACE)
    with pytest.raises(archsift.InputError, match="which of 'loss, top1' is the score"):
        study.optimize(lambda trial: {"loss": 2, "top1": 0.8}, budget=5)
    study.optimize(pytest.fail, budget=1, metric="top1", same_task=True)
    assert study.best.value == 0.8


def test_the_ranking_follows_a_corrected_metric_and_fact(tmp_path):
    def opened(factor, **settings):
        space = SPACE.with_facts(lambda config: {"params": factor * config["n"]})
        return archsift.Study(space, path=tmp_path, limits=["params<=20"], **settings)

    results = [{"top1": n, "top5": -n} for n in (5, 10, 20)]
    opened(1, metric="top1").add_all([{"n": n, "act": "relu"} for n in (5, 10, 20)], results)
    assert archsift.Study.load(tmp_path).best.value == 20
    assert opened(2).best.value == archsift.Study.load(tmp_path).best.value == 10
    assert opened(2, metric="top5").best.value == -5


def test_a_new_choice_takes_its_default_for_earlier_trials(tmp_path):
    archsift.Study(SPACE, path=tmp_path).optimize(size, budget=3)
    for dropout in (archsift.Options([0.0, 0.1], default=0.0), [0.0, 0.1, 0.2]):
        study = archsift.Study(archsift.ChoiceSpace(SPACE.choices | {"p": dropout}), path=tmp_path)
        assert [trial.config["p"] for trial in study.trials] == [0.0] * 3
    study.optimize(lambda trial: 99 * trial.config["p"], budget=12, same_task=True)
    assert archsift.Study.load(tmp_path).best.arch == study.best.arch


def test_results_outside_a_narrower_space_teach_but_cannot_win(cli):
    study = archsift.Study(SPACE, path="run")
    for n in (*range(10), *range(30, 40)):
        study.add({"n": n, "act": ["relu", "gelu"][n % 2]}, n + 100 * (n % 2))
    narrow = archsift.Study(archsift.ChoiceSpace({**SPACE.choices, "n": range(10, 30)}), path="run")
    assert narrow.best is narrow.nearest is None
    narrow.optimize(lambda trial: 0, budget=1)
    assert narrow.best.config["act"] == "gelu"
    assert narrow.best.predicted > 100
    assert json.loads(cli("status run --json").out)["outside_the_space"] == 20
    assert cli("report run").code == cli("export run --optuna sqlite:///o.db").code == 0
    assert archsift.Study(SPACE, path="run").best.value == 139


def test_a_changed_script_is_refused_like_a_changed_command(cli):
    Path("s.toml").write_text("[choices]\nn = [1, 2, 3, 4]")
    Path("train.py").write_text("import model\nprint(f'a={model.SCORE}')")

    def search(model, options):
        Path("model.py").write_text(model)
        words = f"search --space s.toml --metric a --out run {options} --"
        return cli(words, sys.executable, "-B", "train.py", "{n}")

    assert search("SCORE = 1", "--budget 1").code == 0
    assert search("SCORE = 1  # a comment", "--budget 2").code == 0
    assert re.search(r"model\.py changed.*--same-task", search("SCORE = 2", "--budget 3").err)
    assert len(cli("trials run").rows) == 2
    assert search("SCORE = 2", "--budget 3 --same-task").code == 0
    assert search("SCORE = 2", "--budget 4").code == 0


def test_a_script_that_is_edited_during_the_search_stops_it(tmp_path):
    (script := tmp_path / "train.py").write_text("print('a=1')")
    study = archsift.Study(SPACE, metric="a")
    with pytest.raises(archsift.InputError, match=r"train\.py changed"):
        study.optimize(
            [sys.executable, script], 5, callback=lambda _: script.write_text("print('a=2')")
        )
    assert [trial.value for trial in study.trials] == [1]


def test_a_running_search_does_not_train_a_choice_that_it_never_knew(tmp_path):
    def add_choice(trial):
        more = {"p": archsift.Options([0, 1], default=0)}
        archsift.Study(archsift.ChoiceSpace(SPACE.choices | more), path=tmp_path)
        return 1

    study = archsift.Study(SPACE, path=tmp_path)
    with pytest.raises(archsift.InputError, match="other choices"):
        study.optimize(add_choice, budget=3)
    assert [(trial.value, trial.config["p"]) for trial in study.trials] == [(1, 0)]


def test_what_a_study_hands_out_is_a_copy():
    study = archsift.Study(archsift.ChoiceSpace({"sizes": [[8, 8]]}), metric="a")
    told = study.tell(study.ask(), 1)
    for trial in (told, study.best, study.trials[0], study.leaders[0], study.front[0]):
        trial.config["sizes"].pop()
        trial.metrics.clear()
    assert (study.best.config, study.best.metrics) == ({"sizes": [8, 8]}, {"a": 1})


def test_an_interrupt_at_any_point_of_an_ask_leaves_the_study_whole(tmp_path):
    study = archsift.Study(SPACE, path=tmp_path, strategy="random")
    folder = str(Path(archsift.__file__).parent / "study")

    def interrupt_after(calls):
        def trace(frame, *_):
            if frame.f_code.co_filename.startswith(folder) and next(left, None) is None:
                raise KeyboardInterrupt

        left = iter(range(calls))
        sys.settrace(trace)

    for calls in range(0, 300, 2):
        try:
            interrupt_after(calls)
            study.ask()
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        if len(study.trials) > 3:
            break
    assert calls > 40
    study.optimize(size, budget=study.spent + 2)
    assert study.trials == archsift.Study.load(tmp_path).trials


def test_a_proposal_does_not_keep_other_writers_waiting(tmp_path, monkeypatch):
    study, propose = archsift.Study(SPACE, path=tmp_path), GuidedSearch.propose
    study.ask()

    def propose_slowly(*arguments):
        other = threading.Thread(target=lambda: archsift.Study.load(tmp_path).tell(0, 1))
        other.start()
        other.join(60)
        assert not other.is_alive()
        return propose(*arguments)

    monkeypatch.setattr(GuidedSearch, "propose", propose_slowly)
    study.ask()
    assert states(study) == ["complete", "running"]


class PlainStudy:
    """What a study should do, with one mutable row a trial."""

    def __init__(self, values):
        self.values, self.rows = values, []

    def ask(self, n):
        waiting = [r for r in self.rows if r["state"] == "waiting" and r["n"] in self.values]
        if not waiting:
            assert n in self.untried()
            self.rows.append({"n": n, "is_spent": True})
        row = waiting[0] if waiting else self.rows[-1]
        assert row["n"] == n
        row |= {"state": "running", "value": None, "has_ended": False, "is_spent": True}

    def untried(self):
        return set(self.values) - {r["n"] for r in self.rows if r["state"] != "forgotten"}

    def can_ask(self):
        is_waiting = any(r["state"] == "waiting" and r["n"] in self.values for r in self.rows)
        return is_waiting or bool(self.untried())

    def change(self, action, row, value):
        """Whether the action is allowed."""
        if action in ("tell", "fail") and row["state"] in ("running", "waiting"):
            state, value = ("complete", value) if action == "tell" else ("failed", None)
            row |= {"state": state, "value": value, "has_ended": True, "is_spent": True}
        elif action == "retry" and row["state"] != "complete" and row["n"] in self.values:
            row |= {"state": "waiting", "value": None, "has_ended": False, "is_spent": False}
        elif action == "amend" and row["has_ended"]:
            row |= {"state": "complete", "value": value}
        elif action == "forget":
            row |= {"state": "forgotten", "value": None}
        else:
            return False
        return True

    def best(self):
        ranks = []
        for n in self.values:
            runs = [r for r in self.rows if r["n"] == n and r["state"] in ("complete", "failed")]
            if scores := [r["value"] for r in runs if r["state"] == "complete"]:
                ranks.append((len(scores) / len(runs), sum(scores) / len(scores)))
        return max(ranks)[1] if ranks else None


@pytest.mark.parametrize("seed", range(12))
def test_random_actions_from_two_handles_match_a_plain_model(tmp_path, seed):
    rng, plain = random.Random(seed), PlainStudy(list(range(8)))

    def opened():
        space = archsift.ChoiceSpace({"n": plain.values})
        return archsift.Study(space, path=tmp_path, strategy=["random", "guided"][seed % 2])

    handles = [opened(), opened()]
    actions = ["ask"] * 4 + ["tell"] * 4 + ["fail", "retry", "forget", "amend", "widen", "narrow"]
    for action in ["ask", *rng.choices(actions, k=90)]:
        side, value = rng.randrange(2), rng.random()
        study = handles[side]
        if action in ("widen", "narrow"):
            wider = sorted({*plain.values, *rng.sample(range(30), 4)})
            narrower = rng.sample(plain.values, max(1, len(plain.values) - 3))
            plain.values = wider if action == "widen" else narrower
            handles[side] = opened()
        elif action == "ask" and plain.can_ask():
            plain.ask(study.ask().config["n"])
        elif action == "ask":
            with pytest.raises(archsift.SpaceExhausted):
                study.ask()
        else:
            number = len(plain.rows) - 1 - min(int(rng.expovariate(0.4)), len(plain.rows) - 1)
            call, *arguments = {
                "tell": (study.tell, number, value),
                "fail": (study.tell, number, math.nan),
                "retry": (study.retry, [number]),
                "forget": (study.forget, number),
                "amend": (study.amend, {number: value}),
            }[action]
            if plain.change(action, plain.rows[number], value):
                call(*arguments)
            else:
                with pytest.raises(archsift.InputError):
                    call(*arguments)
        for reader in (rng.choice(handles), archsift.Study.load(tmp_path)):
            rows = [(t.config["n"], t.state, t.value) for t in reader.trials]
            assert rows == [(row["n"], row["state"], row["value"]) for row in plain.rows]
            assert reader.spent == sum(row["is_spent"] for row in plain.rows)
            assert (reader.best and reader.best.value) == pytest.approx(plain.best())
