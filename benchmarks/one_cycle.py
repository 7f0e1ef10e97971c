"""Real searches under a one-cycle schedule, beside Optuna's best pruner at equal CPU seconds.

python benchmarks/one_cycle.py [SEEDS] [SECONDS]

Small convolutional networks are trained on MNIST-1D (Greydanus and Kobak), which is generated here.
A search's own time counts, and so does only a full training that has ended by the deadline.
"""

import contextlib
import functools
import sys
import time

import optuna
import torch
from mnist1d.data import make_dataset
from torch import nn

import archsift
from archsift.benchmarks.harness import mean_and_error

EPOCHS, EXAMPLES, BATCH = 20, 2000, 100
RANGES = {
    "depth": (1, 5, False),
    "width": (8, 40, True),
    "reach": (1, 3, False),
    "dropout": (0.0, 0.6, False),
    "lr": (3e-4, 0.3, True),
    "weight_decay": (1e-3, 3.0, True),
}


class TimeIsUp(BaseException):
    """Not an `Exception`, which a search would take for a failed training."""


@functools.cache
def data():
    made = make_dataset()
    x, valid_x = (torch.tensor(made[name][:EXAMPLES, None]).float() for name in ("x", "x_test"))
    return x, torch.tensor(made["y"][:EXAMPLES]), valid_x, torch.tensor(made["y_test"])


def network(config):
    layers, channels = [], 1
    for index in range(config["depth"]):
        size, stride = 2 * config["reach"] + 1, 2 if index < 2 else 1
        layers += [nn.Conv1d(channels, config["width"], size, stride, config["reach"]), nn.ReLU()]
        channels = config["width"]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(config["dropout"]), nn.LazyLinear(10))


class Clock:
    """Trains for a search, until its seconds are over."""

    def __init__(self, seconds):
        self.end, self.best = time.process_time() + seconds, 0.0

    def train(self, config, epochs, report):
        x, y, valid_x, valid_y = data()
        model = network(config)
        model(x[:1])
        optimizer = torch.optim.AdamW(model.parameters(), weight_decay=config["weight_decay"])
        updates = epochs * EXAMPLES // BATCH
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, config["lr"], updates)
        for epoch in range(1, epochs + 1):
            for rows in torch.randperm(EXAMPLES).split(BATCH):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model.train()(x[rows]), y[rows]).backward()
                optimizer.step()
                schedule.step()
            with torch.no_grad():
                accuracy = (model.eval()(valid_x).argmax(1) == valid_y).float().mean().item()
            if time.process_time() > self.end:
                raise TimeIsUp
            report(accuracy, epoch)
        self.best = max(self.best, accuracy) if epochs == EPOCHS else self.best
        return accuracy


def ours(clock, seed, **settings):
    ranges = {name: archsift.Range(low, high, log=log) for name, (low, high, log) in RANGES.items()}
    study = archsift.Study(archsift.ChoiceSpace(ranges), seed=seed, **settings)
    study.optimize(
        lambda t: clock.train(t.config, t.steps or EPOCHS, t.report), 10**4, progress=False
    )


def tpe_with_halving(clock, seed):
    def objective(trial):
        def report(accuracy, epoch):
            trial.report(accuracy, epoch)
            if epoch < EPOCHS and trial.should_prune():
                raise optuna.TrialPruned

        config = {}
        for name, (low, high, log) in RANGES.items():
            suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            config[name] = suggest(name, low, high, log=log)
        return clock.train(config, EPOCHS, report)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
    sampler = optuna.samplers.TPESampler(seed=seed)
    optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner).optimize(objective)


METHODS = {
    "full trainings": ours,
    "stopping": functools.partial(ours, steps=EPOCHS),
    "short trainings": functools.partial(ours, steps=EPOCHS, shorten=True),
    "TPE with successive halving": tpe_with_halving,
}


def best_accuracy(method, seed, seconds):
    torch.manual_seed(seed)
    clock = Clock(seconds)
    with contextlib.suppress(TimeIsUp):
        method(clock, seed)
    return clock.best


if __name__ == "__main__":
    seeds, seconds = [*map(int, sys.argv[1:]), *(8, 25)[len(sys.argv) - 1 :]]
    torch.set_num_threads(1)
    best_accuracy(ours, 0, 8)  # what is loaded at first use must not count against a method
    for name, method in METHODS.items():
        mean, error = mean_and_error([best_accuracy(method, s, seconds) for s in range(seeds)])
        print(f"| {name} | {mean:.3f} ± {error:.3f} |", flush=True)
