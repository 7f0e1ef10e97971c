"""How good the winner is after confirmations, and whether its stated chance is true.

python benchmarks/confirming.py GRIDS [SEARCHES] [REPLAYS]

GRIDS is a folder of tables with a column for each seed. On each table a few searches of 50 trials
choose the architectures. Each replay draws their first runs anew, and then the confirmations. A
run is one of the table's seeds, blurred so that no two runs are equal, and the truth is their
mean. The made-up cases have 50 normal truths with a deviation of 1, and normal noise.

Regret is the winner's true loss less the best among the 50, as a share of that of the best single
run. `turns` lets the first K/2 leaders take turns, and picks the best mean among them. `contest`
is what a study does. `stated` is its chance for the winner, and `right` how often that came true.
"""

import csv
import functools
import gzip
import sys
from pathlib import Path
from statistics import fmean

import numpy as np

import archsift
from archsift.search.best_arm import Contest, field

TRIALS = 50
CONFIRMATIONS = (6, 20)
# With the sign that makes a table's score a loss.
TABLES = {"fcnet_protein": 1, "fcnet_naval": 1, "hpobench_vehicle": -1, "hpobench_phoneme": -1}
# The share of a run's deviation that is normal, and not the table's own. The variance is kept.
BLUR = 0.5
BINS = (0, 0.4, 0.6, 0.8, 0.95, 1)


def searched(file, sign, searches):
    """For each search, (trials, seeds) of losses."""
    with gzip.open(file, "rt") as opened:
        header, *rows = csv.reader(opened)
    choices = header[: header.index("valid")]
    seeds = [column for column, name in enumerate(header) if name.startswith("valid_")]
    table = {tuple(map(parsed, row[: len(choices)])): row for row in rows}
    values = [sorted(set(column)) for column in zip(*table, strict=True)]
    space = archsift.ChoiceSpace(dict(zip(choices, values, strict=True)))

    def losses(trial):
        row = table[tuple(trial.config[name] for name in choices)]
        return [sign * float(row[column]) for column in seeds]

    for seed in range(searches):
        study = archsift.Study(space, "minimize", seed)
        study.optimize(lambda trial: losses(trial)[trial.seed % len(seeds)], TRIALS)
        yield np.array([losses(trial) for trial in study.trials])


@functools.cache
def parsed(text):
    return text if text.isalpha() else float(text)


def from_seeds(searches, rng):
    """The truths, and (trials, runs) of what each training would give."""
    losses = searches[rng.integers(len(searches))]
    truths, shape = losses.mean(1, keepdims=True), (TRIALS, 1 + max(CONFIRMATIONS))
    offsets = np.take_along_axis(losses - truths, rng.integers(losses.shape[1], size=shape), 1)
    normal = losses.std(1, keepdims=True) * rng.normal(size=shape)
    return truths[:, 0], truths + np.sqrt(1 - BLUR**2) * offsets + BLUR * normal


def made_up(noise, rng):
    truths = rng.normal(size=TRIALS)
    return truths, truths[:, None] + noise * rng.normal(size=(TRIALS, 1 + max(CONFIRMATIONS)))


def by_turns(draws, confirm):
    finalists = np.argsort(draws[:, 0])[: confirm // 2]
    return finalists[draws[finalists, :3].mean(1).argmin()]


def by_contest(draws):
    """After each number of confirmations: the winner, its stated chance, and the contenders."""
    runs = [[first] for first in draws[:, 0].tolist()]
    finalists = set(np.argsort(draws[:, 0])[:2].tolist())
    for done in range(max(CONFIRMATIONS) + 1):
        ranking = sorted(range(TRIALS), key=lambda row: (row not in finalists, fmean(runs[row])))
        rows = [ranking[place] for place in field([runs[row] for row in ranking])]
        contest = Contest([runs[row] for row in rows])
        if done in CONFIRMATIONS:
            yield rows[0], contest.chances()[0], rows
        if done < max(CONFIRMATIONS):
            row = rows[contest.most_telling([0] * len(rows))]
            runs[row].append(draws[row, len(runs[row])])
            finalists.add(row)


def replay(truths, draws):
    """A row for each number of confirmations."""
    regrets = truths - truths.min()
    single = regrets[draws[:, 0].argmin()]
    rows = []
    for confirm, (winner, chance, contenders) in zip(CONFIRMATIONS, by_contest(draws), strict=True):
        is_right = truths[winner] == truths[contenders].min()
        rows.append((single, regrets[by_turns(draws, confirm)], regrets[winner], chance, is_right))
    return rows


def report(cases, replays):
    print("case,confirm,regret_turns,regret_contest,error_of_difference,stated,right")
    claims = {"made up": [], "tables": []}
    for name, draw in cases.items():
        rng = np.random.default_rng(0)
        results = np.array([replay(*draw(rng)) for _ in range(replays)])
        for confirm, columns in zip(CONFIRMATIONS, results.transpose(1, 2, 0), strict=True):
            single, turns, contest, stated, right = columns
            error = np.std(turns - contest, ddof=1) / np.sqrt(replays)
            regrets = np.array([turns.mean(), contest.mean(), error]) / single.mean()
            figures = (f"{figure:.2f}" for figure in (*regrets, stated.mean(), right.mean()))
            print(name, confirm, *figures, sep=",")
            claims["tables" if name in TABLES else "made up"].append(columns[-2:])
    print("\ncases,chance_up_to,claims,stated,right")
    for kind, claimed in claims.items():
        stated, right = np.hstack(claimed)
        bins = np.digitize(stated, BINS, right=True)
        for index in np.unique(bins):
            inside = bins == index
            means = f"{stated[inside].mean():.2f},{right[inside].mean():.2f}"
            print(kind, BINS[index], inside.sum(), means, sep=",")


def main(folder, searches=5, replays=300):
    cases = {f"noise {noise}": functools.partial(made_up, noise) for noise in (0.3, 1, 2)}
    for name, sign in TABLES.items():
        found = list(searched(Path(folder, f"{name}.csv.gz"), sign, int(searches)))
        cases[name] = functools.partial(from_seeds, found)
    report(cases, int(replays))


if __name__ == "__main__":
    main(*sys.argv[1:])
