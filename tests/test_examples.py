import itertools
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *arguments, cwd=None):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    return subprocess.check_output(command, text=True, cwd=cwd)


def test_the_pytorch_script(cli):
    search = ["--space", EXAMPLES / "space.toml", "--", sys.executable, EXAMPLES / "train.py"]
    options = "--arch {cell} --lr {lr} --optimizer {optimizer} --momentum {momentum} --seed {seed}"
    (best,) = cli("search --metric accuracy --budget 2 --out run", *search, *options.split()).rows
    assert float(best["accuracy"]) > 0.3
    assert [row["state"] for row in cli("trials run").rows] == ["complete"] * 2


def test_the_transformer_search_trains_only_valid_models_within_the_limit(cli):
    script = EXAMPLES / "transformer.py"
    search = ["--space", f"{script}:space", "--limit", "params <= 20k", "--metric", "accuracy"]
    cli(
        "search --budget 3 --workers 2 --out run", *search, "--", sys.executable, script, "{config}"
    )
    rows = cli("trials run").rows
    assert [row["state"] for row in rows] == ["complete"] * 3
    assert all(float(row["params"]) <= 20_000 and float(row["accuracy"]) > 0.1 for row in rows)


def test_the_scikit_learn_function():
    assert float(re.match(r"accuracy (\S+)", run("sklearn_function.py", 10))[1]) > 0.9


def test_ranking_candidates():
    assert run("rank_candidates.py").count("conv3x3") >= 5


@pytest.mark.parametrize("method", ["genetic", "annealing"])
def test_a_learned_3x3_window_is_the_best_of_all_and_beats_the_square(method):
    example = runpy.run_path(str(EXAMPLES / "design_filter.py"))
    error, pair = example["error"], example["streaked_picture"](0)
    windows = np.reshape(list(itertools.product((0, 1), repeat=9)), (-1, 3, 3))[1:]
    learned = example["learn"](*pair, method=method, evaluations=400)
    assert error(learned, *pair) == min(error(window, *pair) for window in windows)
    new = example["streaked_picture"](1)
    assert error(learned, *new) < error(np.ones((3, 3)), *new)


def test_the_filter_example_takes_a_users_images(tmp_path):
    noisy, clean = runpy.run_path(str(EXAMPLES / "design_filter.py"))["streaked_picture"](
        3, "opening"
    )
    Image.fromarray(noisy).save(tmp_path / "n.png")
    Image.fromarray(clean).save(tmp_path / "c.png")
    options = "--noisy n.png --clean c.png --apply n.png --filter opening --size 7 --out o"
    run("design_filter.py", *options.split(), cwd=tmp_path)
    assert (tmp_path / "o" / "window.png").exists()
    filtered = np.asarray(Image.open(tmp_path / "o" / "1-n.png"), float)
    assert np.abs(filtered - clean).mean() < np.abs(noisy - clean.astype(float)).mean() / 3


def test_the_stochastic_methods_solve_xor_more_often_than_descent(tmp_path):
    descent, *others = map(int, re.findall(r"(\d+)%", run("network_weights.py", 30, cwd=tmp_path)))
    assert 0 < descent < min(others)
