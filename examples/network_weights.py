"""Weights for a 2-2-1 network that computes XOR: python examples/network_weights.py [STARTS]

Steepest descent often stops in a local minimum or on a plateau. Annealing and the genetic
algorithm sometimes accept a worse network, and get out. All three start from the same range of
weights and may evaluate the network equally often.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

import archsift

INPUTS = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])  # the last column is for the bias
TARGETS = np.array([0, 1, 1, 0])
REACH, EVALUATIONS, SOLVED = 8, 5000, 0.01


def forward(weights):
    """Weights have shape (networks, 9): two hidden units of 3, then the output's 3."""
    hidden = expit(INPUTS @ weights[:, :6].reshape(-1, 3, 2))
    return hidden, expit((hidden * weights[:, None, 6:8]).sum(2) + weights[:, 8:])


def error(weights):
    return ((forward(weights)[1] - TARGETS) ** 2).mean(1)


def steepest_descent(starts, rate=2.0):
    weights = np.random.default_rng(0).uniform(-REACH, REACH, (starts, 9))
    for _ in range(EVALUATIONS):
        hidden, output = forward(weights)
        at_output = ((output - TARGETS) * output * (1 - output))[:, :, None]
        at_hidden = at_output * weights[:, None, 6:8] * hidden * (1 - hidden)
        slopes = (
            (INPUTS.T @ at_hidden).reshape(-1, 6),
            (at_output * hidden).sum(1),
            at_output.sum(1),
        )
        weights -= rate * np.hstack(slopes)
    return error(weights)


def stochastic(method, starts):
    space = archsift.RealSpace(-REACH, REACH, size=9, bits=8)
    return [
        archsift.minimize(error, space, method, EVALUATIONS, seed).value for seed in range(starts)
    ]


starts = int(sys.argv[1]) if sys.argv[1:] else 200
errors = {"steepest descent": steepest_descent(starts)}
errors |= {method: stochastic(method, starts) for method in ("annealing", "genetic")}

figure = Figure((7, 4), layout="constrained")
axes = figure.add_subplot(xlabel="starts, sorted", ylabel="final squared error", yscale="log")
for method, found in errors.items():
    label = f"{method}: {np.mean(np.less(found, SOLVED)):.0%} solved"
    axes.plot(np.sort(found), label=label)
    print(label)
axes.axhline(SOLVED, color="grey", linestyle=":")
axes.legend()
Path("runs").mkdir(exist_ok=True)
figure.savefig("runs/network_weights.png")
print("The plot is in runs/network_weights.png.")
