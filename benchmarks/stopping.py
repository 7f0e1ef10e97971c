"""Early stopping on real trainings: the same accuracy in half the wall-clock time?

python benchmarks/stopping.py FOLDER

FOLDER holds Fashion-MNIST, as /usr/share/datasets/fashion-mnist does with Debian's package
dataset-fashion-mnist. For each seed, a search of full trainings is timed, and then a resumable
search gets half that time. Only the resumable one validates along the way, and it pays for that.
The test images are used once for each winner, outside the timing. Run it on an idle core.
"""

import argparse
import dataclasses
import math
import tempfile
import time
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import archsift
from archsift.nets import Trainer, load_data
from archsift.nets.winner import score_on_test

STEPS = 12
# A step trains on about twice as many images as it then validates on.
EXAMPLES, EPOCHS, VALIDATION_EXAMPLES = 4800, 2, 400
SETTINGS = {
    "lr": archsift.Range(1e-4, 0.3, log=True),
    "weight_decay": archsift.Range(1e-3, 1.0, log=True),
    "width": [4, 6, 8],
    "batch_size": [32, 64, 128],
}
SPACE = archsift.ProductSpace(
    {"cell": archsift.load_space("nasbench201"), "fit": archsift.ChoiceSpace(SETTINGS)}
)


class Result(NamedTuple):
    validation: float
    test: float
    seconds: float
    cpu_seconds: float
    """Far fewer than `seconds` mean that the machine was busy, and the pair is not fair."""
    trials: float

    def __str__(self):
        return (
            f"validation {self.validation:.4f}, test {self.test:.4f}, {self.trials:.0f} trials, "
            f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU)"
        )


def search(data, seed, *, budget=None, max_time=None):
    """With a budget, full trainings. With a time, pausing. No winner counts as NaN."""
    trainer = Trainer(data, SPACE, device="cpu", epochs=EPOCHS)
    pausing = {"steps": STEPS, "resumable": True} if max_time else {}
    with tempfile.TemporaryDirectory() as folder:
        start, cpu_start = time.perf_counter(), time.process_time()
        study = archsift.Study(SPACE, seed=seed, path=folder, metric="accuracy", **pausing)
        study.optimize(trainer, budget, max_time=max_time)
        costs = time.perf_counter() - start, time.process_time() - cpu_start, len(study.trials)
        if not (best := study.best):
            return Result(math.nan, math.nan, *costs)
        return Result(best.value, score_on_test(best, SPACE, data), *costs)


def compare(folder, seeds, budget, examples):
    data = load_data(folder, examples=examples)
    data = dataclasses.replace(data, valid=data.valid.take(slice(VALIDATION_EXAMPLES)))
    # What is loaded at first use must not lengthen the first search, and so its rival's time.
    search(dataclasses.replace(data, train=data.valid, test=data.valid), seeds, budget=1)
    pairs = []
    for seed in range(seeds):
        full = search(data, seed, budget=budget)
        pausing = search(data, seed, max_time=full.seconds / 2)
        print(f"seed {seed}: full: {full}; pausing: {pausing}", flush=True)
        pairs.append((full, pausing))
    fulls, pausings = np.swapaxes(pairs, 0, 1)
    print(f"means: full: {Result(*fulls.mean(0))}; pausing: {Result(*pausings.mean(0))}")
    for name, gains in zip(("validation", "test"), (pausings - fulls).T, strict=False):
        error = gains.std(ddof=1) / math.sqrt(seeds) if seeds > 1 else math.nan
        print(f"{name}, pausing minus full: {gains.mean():+.4f}, standard error {error:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, default=20)
    parser.add_argument("--examples", type=int, default=EXAMPLES)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        compare(**vars(parser.parse_args()))
