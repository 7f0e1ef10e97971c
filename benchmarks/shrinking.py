"""Shrinking pretrained models with no fine-tuning, beside Torch-Pruning and dropping whole layers.

    python benchmarks/shrinking.py TEXTS quality minilm 1/2 [--peers] [--uniform]
    python benchmarks/shrinking.py TEXTS time minilm [--times 10]
    python benchmarks/shrinking.py TEXTS latency minilm 1/2

A share is that of the weights in the model's blocks. TEXTS holds STS-B, SST-2 and WikiText-2.
Choose settings on minilm, distilbert and distilgpt2 alone.
"""

import argparse
import fractions
import itertools
import resource
import time
from pathlib import Path

import torch
from shrinking_tasks import TASKS

import archsift

RUNS, FEW_BATCHES = 20, 5


def weights(module):
    return sum(parameter.numel() for parameter in module.parameters())


def quality(task, options):
    def show(label, model):
        with torch.no_grad():
            print(f"| {options.model} | {options.share} | {label} | {task.score(model):.1f} |")

    if options.peers:
        from shrinking_peers import modelopt, torch_pruning, whole_layers

        show("original", task.model)
        for peer in itertools.chain(
            *(p(task, options.share) for p in (whole_layers, torch_pruning, modelopt))
        ):
            show(*peer)
        return
    in_blocks = sum(weights(task.model.get_submodule(stack)) for stack in task.stacks)
    most = int(weights(task.model) - (1 - options.share) * in_blocks)
    start = time.perf_counter()
    small = archsift.shrink(
        task.model,
        task.batches,
        f"params <= {most}",
        keep=task.keep,
        uniform=options.uniform,
        budget=options.budget,
    )
    print([round(trial.value, 4) for trial in small.study.trials])
    show(f"archsift, in {time.perf_counter() - start:.0f} s", small.model)


def own_time(task, options):
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    small = archsift.shrink(task.model, task.batches, "flops <= 50%")
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    share = archsift.measure_latency(small.model, task.batches[0], task.model, 5).share
    print(f"{options.model}: {seconds:.0f} s, and {1 / share:.2f} times as fast.")
    print(f"The peak of memory rose from {before >> 10} to {after >> 10} MB.")


def latency(task, options):
    """Each run shrinks anew, on other batches, and is then timed again."""
    shares = []
    for run in range(RUNS):
        batches = task.batches[run : run + FEW_BATCHES]
        small = archsift.shrink(task.model, batches, f"latency <= {float(100 * options.share)}%")
        shares.append(archsift.measure_latency(small.model, batches[0], task.model, 2).share)
    held = sum(share <= options.share for share in shares)
    print(f"It holds in {held} of {RUNS}: {sorted(round(share, 3) for share in shares)}")


def main():
    parts = {"quality": quality, "time": own_time, "latency": latency}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", choices=TASKS)
    parser.add_argument("share", type=fractions.Fraction, nargs="?", default="1/2")
    parser.add_argument("--peers", action="store_true", help="run the peers, and not archsift")
    parser.add_argument("--uniform", action="store_true")
    parser.add_argument("--budget", type=int)
    parser.add_argument("--times", type=int, default=1, help="so many times the usual inputs")
    options = parser.parse_args()
    task = TASKS[options.model](options.texts, options.times)
    task.model.eval()
    parts[options.part](task, options)


if __name__ == "__main__":
    main()
