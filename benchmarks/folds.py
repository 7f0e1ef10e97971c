"""What it saves to judge a cross-validation fold by fold.

    python benchmarks/folds.py [SEEDS]

The task is an SVM behind a PCA on scikit-learn's digits, in five folds. Every way has the same
number of fits. The error is the winner's mean over all five folds, in percent.
"""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import archsift

FOLDS, EXAMPLES = 5, 600
X, Y = load_digits(return_X_y=True)
SPACE = archsift.ChoiceSpace(
    {
        "components": archsift.Range(2, 64, log=True),
        "C": archsift.Range(0.01, 1000, log=True),
        "gamma": archsift.Range(1e-6, 1.0, log=True),
    }
)
BY_FOLDS = {"steps": FOLDS, "score": "mean"}
WAYS = {"every fold": {}, "stopping": BY_FOLDS, "pausing": BY_FOLDS | {"resumable": True}}
BUDGETS = (10, 20)
# A sample keeps a fit to a few hundredths of a second.
ROWS = np.random.default_rng(0).permutation(len(Y))[:EXAMPLES]
SPLITS = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(ROWS, Y[ROWS]))


def error(config, fold):
    train, test = (ROWS[part] for part in SPLITS[fold - 1])
    svm = SVC(C=config["C"], gamma=config["gamma"])
    model = make_pipeline(PCA(config["components"], svd_solver="covariance_eigh"), svm)
    return 100 * (1 - model.fit(X[train], Y[train]).score(X[test], Y[test]))


def cross_validate(trial):
    if not trial.steps:
        return np.mean([error(trial.config, fold) for fold in range(1, FOLDS + 1)])
    for fold in range(trial.step + 1, trial.until + 1):
        trial.report(error(trial.config, fold), fold)
    return None


def search(way, budget, seed):
    study, before = archsift.Study(SPACE, "minimize", seed, **WAYS[way]), time.process_time()
    study.optimize(cross_validate, budget, progress=False)
    configs = len({trial.arch for trial in study.trials})
    return study.best.value, configs, FOLDS * study.spent / configs, time.process_time() - before


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 10
    for budget in BUDGETS:
        for way in WAYS:
            runs = np.array([search(way, budget, seed) for seed in range(seeds)])
            best, configs, folds, seconds = runs.mean(0)
            print(
                f"{FOLDS * budget} fits, {way}: error {best:.2f} ± "
                f"{runs[:, 0].std(ddof=1) / seeds**0.5:.2f}, {configs:.1f} configs, "
                f"{folds:.1f} folds each, {seconds:.1f} s",
                flush=True,
            )
