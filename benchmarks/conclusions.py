"""Whether the report's conclusions are true, on searches of functions whose truth is known.

python benchmarks/conclusions.py [--seeds 40] [--first-seed 0] [--keep FOLDER] [FUNCTION ...]

Each search is stopped at each of its budgets, which double, and its report is read at all but the
last. `--keep` stores the searches, so that a change to the analysis need not repeat them.
"""

import argparse
import collections
import shutil
import tempfile
from pathlib import Path

import numpy as np
from known_truths import TRUTHS, milliseconds

from archsift import Study
from archsift.analysis.comparisons import comparisons
from archsift.analysis.diagnostics import Analysis
from archsift.benchmarks.harness import Problem, run_all


class Conclusions(Problem):
    methods = ("report",)

    def __init__(self, name, folder, first_seed):
        self.name, self.truth, self.folder, self.first_seed = name, TRUTHS[name], folder, first_seed

    def budgets(self, method):
        return self.truth.budgets[:-1]

    def run(self, run):
        seed = self.first_seed + run.seed
        now, later = (Analysis(self.search(seed, run.budget * times)) for times in (1, 2))
        helps = bool(gain(self.truth, now, later) > self.truth.noise)
        answer = now.budget_advice.answer
        idle = [effect for effect in now.effects if "idle" in effect.name]
        return {
            "inert shown": [any(map(is_shown, idle)) or "idle" in " ".join(now.cautions)],
            "real shown": [effect.matters for effect in now.effects if effect not in idle],
            **intervals(self.truth, now),
            # "Not known" agrees with nothing.
            "budget agrees": [answer in (("Yes", "Probably") if helps else ("No", "Probably not"))],
            "budget not known": [answer == "Not known"],
            "budget helps": [helps],
        }

    def search(self, seed, budget):
        truth, path = self.truth, self.folder / f"{self.name}-{seed}-{budget}"
        is_new = not path.exists()
        if is_new and budget > truth.budgets[0]:
            shutil.copytree(self.search(seed, budget // 2).path, path)
        study = Study(truth.space, seed=seed, path=path, **truth.settings)
        if is_new:
            study.optimize(truth.train, budget, same_task=True)
        return study


def is_shown(effect):
    """Said to matter, or with a marked value, or with two intervals that do not overlap."""
    known = [level for level in effect.levels if level.predicted is not None]
    is_apart = any(a.low > b.high for a in known for b in known)
    return effect.matters or is_apart or any(level.is_good for level in known)


def gain(truth, now, later):
    """By how much the true score of the winner, or of some point of the front, has improved."""

    def merit(trial):
        return now.sign * truth.score(trial.config)

    if not now.front:
        return merit(later.best) - merit(now.best)
    gains = []
    for new in later.front:
        rivals = [old for old in now.front if milliseconds(old.config) <= milliseconds(new.config)]
        gains.append(merit(new) - max(map(merit, rivals), default=-np.inf))
    return max(gains)


def intervals(truth, analysis):
    """Whether each stated interval holds the truth."""
    space, effects = analysis.snapshot.goal.cover, {e.name: e for e in analysis.effects}
    values, stated, variances = [], [], {}
    for comparison in comparisons(analysis.snapshot, analysis.trials, analysis.ranked):
        scores = np.array([truth.score(config) for config in space.configs(comparison.variants)])
        for trait in comparison.traits:
            for level, mean in zip(effects[trait.name].levels, trait.weights @ scores, strict=True):
                stated.append(level.predicted is not None)
                values += [bool(level.low <= mean <= level.high)] if stated[-1] else []
        if len(scores):
            parts = comparison.variances(scores[:, None])[1:, 0]
            variances |= zip([trait.name for trait in comparison.traits], parts, strict=True)
    shares = {name: float(part / sum(variances.values())) for name, part in variances.items()}
    untrained = [(c, space.configs(space.parse([c.arch]))[0]) for c in analysis.candidates or []]
    return {
        "values stated": stated,
        "values hold": values,
        # The page gives shares in whole percent.
        "shares hold": [
            round(e.low, 2) <= round(shares[e.name], 2) <= round(e.high, 2)
            for e in effects.values()
            if e.share is not None
        ],
        "untrained hold": [c.low <= truth.score(config) <= c.high for c, config in untrained],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=list(TRUTHS))
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    tallies = collections.defaultdict(lambda: collections.defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        problems = [Conclusions(name, folder, options.first_seed) for name in options.functions]
        for problem, _, record in run_all(problems, {"report": options.seeds}):
            for name in (problem.name, "all"):
                for measure, outcomes in record.items():
                    tallies[name][measure] += outcomes
    print(" | ".join(["function", *tallies["all"]]))
    for name in (*options.functions, "all"):
        rates = (f"{np.mean(own):.0%}" if own else "-" for own in tallies[name].values())
        print(" | ".join([name, *rates]))


if __name__ == "__main__":
    main()
