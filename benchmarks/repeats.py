"""How well scores are predicted from few labels, in spaces of repeated blocks.

python benchmarks/repeats.py SAMPLES [SEEDS]

SAMPLES is a folder with accel_imagenet.csv.gz and naap440_cifar10.csv.gz. Each seed draws the
labels at random, and Kendall's tau is taken on all the other rows.
"""

import csv
import gzip
import json
import sys
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

import archsift
from archsift.benchmarks.harness import mean_and_error

LABELS = (20, 50)
SEEDS = 40


def accel(rows):
    block = {"e": [1, 4, 6], "k": [3, 5], "l": [1, 2, 3, 4], "se": [False, True]}
    blocks = [
        [{name: json.loads(row[f"block{i}_{name}"].lower()) for name in block} for i in range(7)]
        for row in rows
    ]
    return archsift.Repeat(block, length=7), blocks


def naap(rows):
    block = {
        "kernel_size": [1, 3],
        "width": [12, 16, 24, 32, 40],
        "stride": [1, 2],
        "residual": [False, True],
    }
    return archsift.Repeat(block, length=(3, 4)), [json.loads(row["arch"]) for row in rows]


# For each table: how to read it, its score, and its columns of parameters and multiply-adds.
TABLES = {
    "accel_imagenet": (accel, "valid", ("params", "mmacs")),
    "naap440_cifar10": (naap, "e90", ("params", "macs")),
}


def with_listed_facts(space, configs, facts):
    """The table's own counts as facts. An architecture that it lacks gets those of a listed one.

    Such architectures are never predicted. They only set the scale of the features.
    """
    rows = {key: row for row, key in enumerate(space.keys(space.parse(configs)).tolist())}

    def look_up(genes):
        keys = space.keys(genes).tolist()
        found = [rows.get(key, index % len(configs)) for index, key in enumerate(keys)]
        return {name: values[found] for name, values in facts.items()}

    return space.with_facts(look_up, batch=True)


def taus(space, configs, scores, labels, seeds):
    genes = space.parse(configs)
    for seed in range(seeds):
        known, others = np.split(np.random.default_rng(seed).permutation(len(scores)), [labels])
        model = archsift.fit(space, [configs[row] for row in known], scores[known])
        yield kendalltau(model.predict_genes(genes[others]), scores[others]).statistic


def main(folder, seeds=SEEDS):
    print("table,facts,labels,tau,standard_error")
    for name, (read, score, counts) in TABLES.items():
        with gzip.open(Path(folder, f"{name}.csv.gz"), "rt") as file:
            rows = list(csv.DictReader(file))
        repeat, blocks = read(rows)
        space, configs = archsift.ChoiceSpace({"blocks": repeat}), [{"blocks": b} for b in blocks]
        columns = {key: np.array([float(row[key]) for row in rows]) for key in (score, *counts)}
        scores = columns.pop(score)
        spaces = {"none": space, "+".join(counts): with_listed_facts(space, configs, columns)}
        for facts, variant in spaces.items():
            for labels in LABELS:
                found = list(taus(variant, configs, scores, labels, int(seeds)))
                mean, error = mean_and_error(found)
                print(f"{name},{facts},{labels},{mean:.3f},{error:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
