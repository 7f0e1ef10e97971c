import re
import subprocess
import sys
from pathlib import Path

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


def test_the_scikit_learn_function():
    assert float(re.match(r"accuracy (\S+)", run("sklearn_function.py", 10))[1]) > 0.9


def test_ranking_candidates():
    assert run("rank_candidates.py").count("conv3x3") >= 5
