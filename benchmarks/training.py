"""Experiments with real trainings.

python benchmarks/training.py variation        do architectures differ by more than seeds?
python benchmarks/training.py throughput       the trainer beside a plain loop on nasbench-pytorch
python benchmarks/training.py search FOLDER    guided against random search on Fashion-MNIST
"""

import sys
import time

import numpy as np
import torch

import archsift
from archsift.benchmarks.harness import mean_and_error
from archsift.nets import Trainer, build, load_data
from archsift.nets.data import Images
from archsift.nets.fitting import Fitting, Recipe
from archsift.nets.winner import score_on_test

SPACE = archsift.load_space("nasbench101")


def variation(cells=10, seeds=3):
    study = archsift.Study(SPACE)
    for arch in archsift.select(SPACE, cells, method="random"):
        for _ in range(seeds):
            study.enqueue(arch, repeat=True)
    study.optimize(Trainer(load_data("glyphs"), SPACE), cells * seeds, metric="accuracy")
    scores = np.reshape([trial.value for trial in study.trials], (cells, seeds))
    between, within = scores.mean(1).std(ddof=1), np.sqrt(scores.var(1, ddof=1).mean())
    print(f"deviation between cells {between:.4f}, between seeds {within:.4f}")


def throughput(cells=4):
    for width, depth, count in ((16, 1, 1536), (64, 2, 256)):
        x = np.random.default_rng(0).integers(256, size=(count, 3, 32, 32), dtype=np.uint8)
        images, recipe = Images(x, np.arange(count) % 10), Recipe(width, depth, 3, 1, 64)
        for arch in archsift.select(SPACE, cells, method="random"):
            speeds = []
            for train in (train_ours, train_plain) * 2:  # the first of each warms up
                start = time.perf_counter()
                train(arch, images, recipe)
                speeds.append(count / (time.perf_counter() - start))
            ours, plain = speeds[2:]
            print(f"width {width}: {ours:.0f} and {plain:.0f} images/s: {ours / plain:.2f}  {arch}")


def train_ours(arch, images, recipe):
    Fitting(build(arch, width=recipe.width, depth=recipe.depth), images, recipe).train_to()


def train_plain(arch, images, recipe):
    from nasbench_pytorch.model import Network

    config = SPACE.configs(SPACE.parse([arch]))[0]
    ops = [op + "-bn-relu" * op.startswith("conv") for op in config["ops"]]
    network = Network((config["matrix"], ops), 10, 3, recipe.width, 3, recipe.depth)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)
    x, y = torch.tensor(images.x) / 255, torch.tensor(images.y)
    for rows in torch.randperm(len(y)).split(recipe.batch_size):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
        optimizer.step()


def search(folder, seeds=5, budget=20):
    data = load_data(folder, examples=1500)
    trainer = Trainer(data, SPACE, width=8, epochs=3, batch_size=32)
    for strategy in ("guided", "random"):
        found = []
        for seed in range(seeds):
            study = archsift.Study(SPACE, seed=seed, strategy=strategy, metric="accuracy")
            study.optimize(trainer, budget)
            found.append((study.best.value, score_on_test(study.best, SPACE, data)))
        means, errors = mean_and_error(found)
        print(
            f"{strategy}: validation and test {means.round(4)}, standard errors {errors.round(4)}"
        )


if __name__ == "__main__":
    {"variation": variation, "throughput": throughput, "search": search}[sys.argv[1]](*sys.argv[2:])
