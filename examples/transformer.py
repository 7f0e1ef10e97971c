"""The best small transformer for sorting digits, under a budget of parameters.

    archsift search --space examples/transformer.py:space --limit "params <= 60k" \\
        --metric accuracy --budget 20 --workers 2 --out runs/transformer \\
        -- python examples/transformer.py {config}

A training takes a few seconds on one core. Add `--steps 8` to stop poor trainings early.
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn

import archsift

DIGITS, LENGTH = 20, 16
STEPS, BATCHES_A_STEP, BATCH_SIZE = 8, 15, 32


class Sorter(nn.Module):
    def __init__(self, config):
        super().__init__()
        d = config["d"]
        self.embedding = nn.Embedding(DIGITS, d)
        self.positions = nn.Parameter(torch.randn(LENGTH, d))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    d, layer["heads"], layer["ffn"], 0.0, layer["act"], batch_first=True
                )
                for layer in config["layers"]
            )
        )
        self.head = nn.Linear(d, DIGITS)

    def forward(self, digits):
        return self.head(self.layers(self.embedding(digits) + self.positions))


layer = {"heads": [1, 2, 3, 4, 8], "ffn": [32, 64, 128, 256], "act": ["relu", "gelu"]}
choices = {
    "d": [24, 32, 48, 64],
    "layers": archsift.Repeat(layer, length=(1, 4)),
    "lr": archsift.Range(1e-3, 3e-2, log=True),
}
space = archsift.ChoiceSpace(choices).with_rules(["d % layers.heads == 0"])
space = space.with_model(Sorter, torch.zeros(1, LENGTH, dtype=torch.long))


def train(config):
    torch.manual_seed(0)
    validation = torch.randint(DIGITS, (256, LENGTH))
    model = Sorter(config)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, config["lr"], STEPS * BATCHES_A_STEP)
    for step in range(1, STEPS + 1):
        for digits in torch.randint(DIGITS, (BATCHES_A_STEP, BATCH_SIZE, LENGTH)):
            loss = nn.functional.cross_entropy(model(digits).transpose(1, 2), digits.sort().values)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            is_right = model(validation).argmax(2) == validation.sort().values
        archsift.log(accuracy=is_right.float().mean(), step=step)


if __name__ == "__main__":
    train(json.loads(Path(sys.argv[1]).read_text()))
