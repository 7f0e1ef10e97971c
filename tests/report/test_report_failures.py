"""What the report says that failed trials share."""

import html
import re

import numpy as np
import pytest

import archsift
from archsift.report import shared_traits, write_report

CHOICES = {"width": [64, 128, 256, 512], "act": ["relu", "gelu", "silu"], "depth": [2, 4, 8, 12]}


def sentence(seed, fails, count=60):
    """For random configs, of which those fail that `fails` picks with a uniform number."""
    rng = np.random.default_rng(seed)
    rows = {True: [], False: []}
    for _ in range(count):
        row = {name: values[rng.integers(len(values))] for name, values in CHOICES.items()}
        row |= {"lr": rng.random()} | ({"momentum": 0.9} if row["act"] == "relu" else {})
        rows[bool(fails(row, rng.random()))].append(row)
    return shared_traits.describe(rows[True], rows[False])


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_random_failures_are_seldom_blamed_on_a_choice(rate):
    said = [sentence(seed, lambda row, luck: luck < rate) for seed in range(100)]
    assert sum(" have " in own for own in said) <= 5


@pytest.mark.parametrize(
    ("fails", "words"),
    [
        (lambda row, luck: row["act"] == "gelu", ["act = gelu"]),
        (lambda row, luck: row["width"] > 200 and row["depth"] < 5, ["width >= 256", "depth <= 4"]),
        (lambda row, luck: row["width"] == 512 or luck < 0.02, ["width = 512"]),
        (lambda row, luck: row["lr"] > 0.8, ["lr >= 0.8"]),
    ],
)
def test_the_cause_is_found_even_among_stray_failures(fails, words):
    said = [sentence(seed, fails) for seed in range(20)]
    assert sum(all(word in own for word in words) for own in said) >= 18


def test_each_cause_has_its_own_counts_and_a_repeat_is_no_evidence(tmp_path):
    study = archsift.Study(archsift.ChoiceSpace({"n": list(range(20))}))
    for n in [*range(20), *[3] * 8]:
        study.enqueue({"n": n}, repeat=True)
        trial = study.ask()
        if n >= 14:
            study.tell(trial, failed="no memory")
        else:
            study.tell(trial, float("nan") if n == 3 else n)
    page = write_report(study, tmp_path / "r.html").read_text("utf-8")
    assert re.findall('"shared">(.*?)<', html.unescape(page)) == [
        "",
        "All 6 architectures have n >= 14, against none of the 13 that worked.",
    ]
