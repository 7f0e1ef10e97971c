"""Small models of a user's own for MNIST-1D, and the built-in trainer on glyphs, as tasks."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import archsift
from archsift.nets import build, load_data
from archsift.nets.fitting import Fitting, Recipe, evaluate

EXAMPLES, EPOCHS, BATCH_SIZE, LENGTH = 2000, 5, 64, 40
CELLS = 120


class Task(NamedTuple):
    space: archsift.Space
    archs: list[str]
    """All that a search may propose."""
    build: Callable
    example: torch.Tensor
    train: Callable
    """Takes the model and its config, and returns the validation accuracy."""


class Convolutional(nn.Module):
    def __init__(self, config):
        super().__init__()
        width, self.is_residual = config["width"], config["residual"]
        norm = nn.BatchNorm1d if config["norm"] else nn.Identity
        self.stem, self.head = nn.Conv1d(1, width, 4, stride=2), nn.Linear(width, 10)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(width, width, config["kernel"], padding="same"), norm(width), nn.ReLU()
            )
            for _ in range(config["depth"])
        )

    def forward(self, x):
        x = self.stem(x[:, None])
        for block in self.blocks:
            x = x + block(x) if self.is_residual else block(x)
        return self.head(x.mean(2))


class Transformer(nn.Module):
    def __init__(self, config):
        super().__init__()
        d, patch = config["d"], config["patch"]
        self.stem, self.head = nn.Conv1d(1, d, patch, stride=4), nn.Linear(d, 10)
        self.positions = nn.Parameter(0.02 * torch.randn((LENGTH - patch) // 4 + 1, d))
        sizes = d, config["heads"], config["ffn"]
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", batch_first=True)
                for _ in range(config["depth"])
            )
        )

    def forward(self, x):
        return self.head(self.layers(self.stem(x[:, None]).mT + self.positions).mean(1))


class Recurrent(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.patch, width, both_ways = config["patch"], config["width"], config["both_ways"]
        self.layers = getattr(nn, config["cell"])(
            self.patch, width, config["depth"], batch_first=True, bidirectional=both_ways
        )
        self.head = nn.Linear(width * (1 + both_ways), 10)

    def forward(self, x):
        return self.head(self.layers(x.unflatten(1, (-1, self.patch)))[0].mean(1))


BOTH = [False, True]
MODELS = {
    "convolutional": (
        Convolutional,
        {"depth": [1, 2, 4, 6], "width": [8, 16, 32], "kernel": [3, 7]}
        | {"norm": BOTH, "residual": BOTH},
    ),
    "transformer": (
        Transformer,
        {"depth": [1, 2, 3], "d": [16, 32], "heads": [1, 4], "ffn": [16, 64], "patch": [4, 8, 16]},
    ),
    "recurrent": (
        Recurrent,
        {"depth": [1, 2], "cell": ["RNN", "GRU", "LSTM"], "width": [8, 16, 32]}
        | {"both_ways": BOTH, "patch": [4, 8]},
    ),
}
TASKS = [*MODELS, "trainer"]


@functools.cache
def task(name):
    if name == "trainer":
        return trainer_task()
    model, choices = MODELS[name]
    space = archsift.ChoiceSpace(choices | {"lr": [0.005, 0.03]})
    archs = space.format(space.list_all(1000))
    return Task(space, archs, model, torch.zeros(1, LENGTH), train_on_mnist1d)


@functools.cache
def mnist1d():
    from mnist1d.data import make_dataset  # it generates the data

    data = make_dataset()
    x, x_valid = (torch.tensor(data[name]).float() for name in ("x", "x_test"))
    return x[:EXAMPLES], torch.tensor(data["y"][:EXAMPLES]), x_valid, torch.tensor(data["y_test"])


def train_on_mnist1d(model, config):
    x, y, x_valid, y_valid = mnist1d()
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(x)).split(BATCH_SIZE)]
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, config["lr"], len(batches))
    for rows in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return float((model.eval()(x_valid).argmax(1) == y_valid).float().mean())


def trainer_task():
    """Random NAS-Bench-201 cells, as the built-in trainer builds and trains them."""
    space, data = archsift.load_space("nasbench201"), load_data("glyphs", examples=1000)
    listed = space.canonical(space.list_all(20_000))
    archs = space.format(np.random.default_rng(0).permutation(listed)[:CELLS])
    recipe = Recipe(width=8, depth=1, stages=2, epochs=4, batch_size=32, lr=0.02)

    def build_cell(config):
        return build(space.key(config), channels=1, width=8, depth=1, stages=2)

    def train(model, config):
        Fitting(model, data.train, recipe, device=torch.device("cpu")).train_to()
        return evaluate(model, data.valid, True)[0]

    return Task(space, archs, build_cell, torch.zeros(1, 1, 16, 16), train)
