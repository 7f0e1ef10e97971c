"""A baseline: its training, the search around it, and what the winner gained over it."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import archsift
from archsift import ChoiceSpace, InputError, Options, Study
from archsift.report import figures, write_report

CHOICES = {"depth": [1, 2, 4, 8], "width": [16, 32, 64], "act": ["relu", "gelu"]}
SPACE = ChoiceSpace(CHOICES)
SIZED = SPACE.with_facts(lambda config: {"params": config["depth"] * config["width"]})
LARGEST = {"depth": 8, "width": 64, "act": "relu"}
BITS = ChoiceSpace({f"c{i}": ["off", "on"] for i in range(16)})


def score(trial):
    config = trial.config
    return config["depth"] + config["width"] / 64 + (config["act"] == "gelu") / 8


def by_steps(trial):
    for step in range(trial.step + 1, trial.until + 1):
        trial.report(score(trial) - 1 / step, step)
    return score(trial) - 1 / trial.until


def said(cli, run="run"):
    ran = cli(f"status {run}")
    assert ran.code == 0, ran.err
    return ran.err


def bits(on):
    return {f"c{i}": "on" if i < on else "off" for i in range(16)}


def count_on(config):
    return list(config.values()).count("on")


@pytest.mark.parametrize("strategy", ["guided", "evolution", "random"])
def test_it_is_trained_first_and_once(strategy):
    study = Study(SPACE, baseline="depth=2|width=32|act=relu", strategy=strategy)
    assert study.baseline is None
    assert study.gain is None
    study.enqueue(LARGEST)
    study.optimize(score, budget=6)
    assert [trial.origin for trial in study.trials[:3]] == ["baseline", "enqueued", "proposed"]
    assert len({trial.arch for trial in study.trials}) == study.spent == 6
    assert (study.baseline.number, study.baseline.value) == (0, 2.5)


def test_known_results_are_taken_by_their_mean():
    study = Study(SPACE, baseline=LARGEST)
    study.add_all([LARGEST, LARGEST], [3, 4])
    study.optimize(score, budget=2)
    assert [trial.config == LARGEST for trial in study.trials] == [True, True, False, False]
    assert (study.baseline.value, study.baseline.runs) == (3.5, 2)


@pytest.mark.parametrize("limit", ["params <= 200", "depth <= 4", lambda c: c["depth"] < 8])
def test_past_a_limit_it_is_compared_but_cannot_win(limit, cli):
    study = Study(SIZED, path="run", baseline=LARGEST, limits=[limit])
    study.optimize(score, budget=6)
    assert [trial.ruled_out for trial in study.trials] == [True] + [False] * 5
    best, gain = study.best, study.gain
    size = best.config["depth"] * best.config["width"]
    assert gain.score == best.value - 9 < 0
    assert gain.metrics == {"value": (9, best.value), "params": (512, size)}
    assert gain.choices == {n: (LARGEST[n], v) for n, v in best.config.items() if v != LARGEST[n]}
    assert Study.load("run").gain == gain  # without the Python code
    assert "trails the baseline (trial 0, past a limit)" in said(cli)
    assert f"params {size} against 512 (-" in said(cli)


def test_past_a_limit_it_is_taken_up_retried_and_repeated(cli):
    def interrupted(trial):
        raise KeyboardInterrupt

    study = Study(SPACE, path="run", baseline=LARGEST, limits=["depth <= 4"])
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted, budget=3)
    study.optimize(lambda trial: score(trial) if trial.number else 1 / 0, budget=3, same_task=True)
    assert [trial.state for trial in study.trials] == ["failed", "complete", "complete"]
    assert study.gain is None
    assert "The baseline (trial 0) failed" in said(cli)
    assert study.retry() == [0]
    study.enqueue(LARGEST, repeat=True)
    study.optimize(score, budget=4, same_task=True)
    assert (study.baseline.value, study.baseline.runs) == (9, 2)


def test_a_resumed_study_keeps_it_and_gives_the_same_trials(tmp_path):
    whole = Study(SPACE, baseline=LARGEST)
    whole.optimize(score, budget=7)
    Study(SPACE, path=tmp_path, baseline=LARGEST)
    for budget in (2, 5, 7):
        (study := Study(SPACE, path=tmp_path)).optimize(score, budget)
    assert [trial.arch for trial in study.trials] == [trial.arch for trial in whole.trials]
    assert Study.load(tmp_path, baseline=study.trials[3].arch).baseline.number == 3
    assert Study.load(tmp_path, baseline="").baseline is None


@pytest.mark.parametrize("named_again", [{}, {"baseline": LARGEST}])
def test_it_survives_a_changed_space(named_again, cli):
    Study(SPACE, path="run", baseline=LARGEST).optimize(score, budget=3)
    wider = CHOICES | {"drop": Options([0, 0.1], default=0)}
    narrower = CHOICES | {"depth": [1, 2], "drop": [0, 0.1]}
    ruled = ChoiceSpace(wider).with_rules(["depth < 8"])
    for budget, space in enumerate([ChoiceSpace(wider), ruled, ChoiceSpace(narrower)], 5):
        study = Study(space, path="run", **named_again)
        study.optimize(score, budget)
        assert [trial.origin for trial in study.trials].count("baseline") == 1
        assert (study.baseline.number, study.baseline.value) == (0, 9)
    assert study.gain.choices["depth"] == (8, study.best.config["depth"])
    assert "now outside the space" in said(cli)


@pytest.mark.parametrize("mode", [{}, {"resumable": True}, {"shorten": True}])
def test_it_runs_to_the_end_and_again_when_the_steps_are_raised(mode, tmp_path):
    poor = {"depth": 1, "width": 16, "act": "relu"}
    study = Study(SPACE, path=tmp_path, baseline=poor, steps=4, **mode)
    study.optimize(by_steps, budget=3)
    assert (study.baseline.number, study.baseline.step, study.baseline.value) == (0, 4, 1)
    count = len(study.trials)
    study = Study(SPACE, path=tmp_path, steps=8)
    assert study.gain is None
    study.optimize(by_steps, budget=6)
    assert (study.baseline.number, study.baseline.value, study.baseline.runs) == (count, 1.125, 1)
    assert study.gain.score > 0


@pytest.mark.parametrize("mode", [{}, {"resumable": True}, {"shorten": True}])
def test_one_that_was_cut_short_before_it_was_named_is_finished(mode, tmp_path):
    study = Study(SPACE, path=tmp_path, steps=9, **mode)
    study.optimize(by_steps, budget=4)
    finished = {trial.arch for trial in study.leaders}
    cut = next(trial for trial in study.trials if trial.arch not in finished)
    study = Study(SPACE, path=tmp_path, baseline=cut.arch)
    study.optimize(by_steps, budget=5)
    assert (study.baseline.arch, study.baseline.state) == (cut.arch, "complete")
    assert (study.baseline.number == cut.number) == ("resumable" in mode)


@pytest.mark.parametrize(
    "baseline", [LARGEST | {"depth": 3}, {"depth": 8}, "nonsense", 7, LARGEST | {"width": 16}]
)
def test_one_outside_the_space_is_refused_and_leaves_nothing(baseline, tmp_path):
    with pytest.raises(InputError, match=r"The baseline .*is not in the space.*Widen the space"):
        Study(SPACE.with_rules(["width > depth * 2"]), path=tmp_path / "run", baseline=baseline)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("has_trials", [False, True])
def test_a_space_may_not_lose_it_before_it_has_a_trial(has_trials, tmp_path):
    study = Study(SPACE, path=tmp_path, baseline=LARGEST)
    if has_trials:
        study.add(LARGEST | {"depth": 1}, 1)
    narrower = ChoiceSpace(CHOICES | {"depth": [1, 2]})
    with pytest.raises(InputError, match="is not in the space"):
        Study(narrower, path=tmp_path)
    assert Study(narrower, path=tmp_path, baseline="").ask().config["depth"] <= 2


def test_the_search_stays_near_the_leader_at_first():
    def mean_changes(study):
        study.enqueue(bits(16))
        study.optimize(lambda t: 1 if t.config == bits(16) else t.seed / 2**32, budget=8)
        return np.mean([16 - count_on(trial.config) for trial in study.trials[1:]])

    assert mean_changes(Study(BITS, baseline=bits(16))) < 3 < mean_changes(Study(BITS))


def test_the_search_leaves_a_poor_one():
    poor = Study(BITS, baseline=bits(0))
    poor.optimize(lambda trial: count_on(trial.config), budget=30)
    assert poor.best.value >= 14


def test_far_past_a_limit_the_search_starts_at_the_limit():
    space = BITS.with_facts(lambda genes: {"size": genes.sum(1)}, batch=True)
    study = Study(space, baseline=bits(16), limits=["size <= 9"])
    assert [count_on(study.ask().config) for _ in range(4)] == [16, 9, 9, 9]


def test_cells_are_compared_place_by_place():
    study = Study(archsift.ChainSpace(["a", "b"], 3), baseline={"ops": ["a", "a", "a"]})
    study.add_all([{"ops": ["a", "a", "a"]}, {"ops": ["a", "b", "a"]}], [1, 2])
    assert study.gain.choices == {"ops[1]": ("a", "b")}


def test_a_repeat_is_compared_by_the_choices_in_its_blocks():
    space = ChoiceSpace({"layers": archsift.Repeat({"width": [8, 16]}, (1, 3))})
    study = Study(space, baseline="layers.width=[8,16]")
    study.add_all(["layers.width=[8,16]", "layers.width=[16]"], [1, 2])
    assert study.gain.choices == {"layers.width": ([8, 16], [16])}


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize(
    ("winner", "verdict", "words"),
    [
        ([12], None, "beyond noise is not known"),
        ([12, 12], True, "Every repeat gave the very same score"),
        ([12, 12.1, 11.9, 12], True, "The winner is better beyond noise"),
        ([12, 10.1, 9.9, 10], False, "The difference is within the noise"),
    ],
)
def test_the_gain_is_judged_by_repeats(direction, winner, verdict, words, cli):
    sign = 1 if direction == "maximize" else -1
    study = Study(SPACE, direction, path="run", baseline=LARGEST)
    study.add(LARGEST, sign * 10)
    assert "The baseline (trial 0) still leads" in said(cli)
    study.add_all([LARGEST | {"depth": 2}] * len(winner), [sign * run for run in winner])
    assert study.gain.score == pytest.approx(np.mean(winner) - 10)
    assert study.gain.is_beyond_noise is verdict
    assert words in said(cli)


def test_the_luckiest_of_equals_is_seldom_called_better():
    archs = SPACE.format(SPACE.list_all(100))
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(100):
        study, firsts = Study(SPACE, baseline=archs[0]), rng.normal(size=len(archs))
        repeated = [archs[row] for row in np.argsort(-firsts)[:3]] * 2
        study.add_all([*archs, *repeated], [*firsts, *rng.normal(size=6)])
        verdicts.append(bool(study.gain.is_beyond_noise))
    assert sum(verdicts) <= 6


def test_the_commands_and_the_report_tell_of_it(cli):
    Path("space.toml").write_text('[choices]\ndepth = [1, 2, 4]\nact = ["<b>", "gelu"]')
    script = "import sys; d = int(sys.argv[1]); print(f'acc={d + len(sys.argv[2])} ms={10 * d}')"
    Path("train.py").write_text(script)
    search = "search --space space.toml --out run --metric acc --baseline depth=2|act=<b> --json"
    ran = cli(f"{search} --budget 6 --", sys.executable, "train.py", "{depth}", "{act}")
    gain = json.loads(ran.out)[0]["gain"]
    assert gain == json.loads(cli("status run --json").out)["gain"]
    assert gain["metrics"] == {"acc": [5, 8], "ms": [20, 40]}
    for text in (ran.err, said(cli)):
        assert "beats the baseline (trial 0) in acc by 3: 8 against 5." in text
        assert "ms 40 against 20 (+100%)" in text
        assert "It changes depth from 2 to 4, act from <b> to gelu." in text
    study = Study.load("run")
    page = write_report(study).read_text()
    section = page[page.index('<section id="baseline">') :].partition("</section>")[0]
    assert all(words in section for words in ("+100%", "&lt;b&gt;", "is not known"))
    assert 'class="dots baseline"' in figures(study)["progress"]._repr_svg_()
    assert "beats the baseline" in study._repr_html_()

    (asked,) = cli("ask other --space space.toml --baseline depth=4|act=gelu").rows
    assert asked["arch"] == "depth=4|act=gelu"
    assert "has not ended yet" in said(cli, "other")
    refused = cli("ask other --baseline depth=3|act=gelu")
    assert (refused.code, "The baseline is not in the space" in refused.err) == (1, True)
