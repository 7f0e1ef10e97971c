"""An ordinary PyTorch script. It takes its network from archsift, and prints its score.

archsift search --space examples/space.toml --metric accuracy --budget 30 --out runs/digits -- \\
    python examples/train.py --arch {cell} --lr {lr} --optimizer {optimizer} \\
    --momentum {momentum} --seed {seed}

It prints after each epoch, so with `--steps 3` before the `--`, poor trainings are stopped early.
"""

import argparse

import torch
from sklearn.datasets import load_digits

from archsift.nets import build

parser = argparse.ArgumentParser()
parser.add_argument("--arch", required=True)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--optimizer", default="adam")
parser.add_argument("--momentum", type=float, default=0.0)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

torch.manual_seed(args.seed)
digits = load_digits()
images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
labels = torch.tensor(digits.target)

model = build(args.arch, channels=1, classes=10, width=8, depth=1, stages=2)

if args.optimizer == "adam":
    optimizer = torch.optim.Adam(model.parameters(), args.lr)
else:
    optimizer = torch.optim.SGD(model.parameters(), args.lr, args.momentum)
for _ in range(args.epochs):
    model.train()
    for rows in torch.randperm(1200).split(40):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimizer.step()
    with torch.no_grad():
        correct = model.eval()(images[1200:]).argmax(1) == labels[1200:]
    print(f"accuracy={correct.float().mean():.4f}")
