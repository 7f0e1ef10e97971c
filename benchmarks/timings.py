"""Every command and public call from a cold process, at a usual size and at ten times that.

python benchmarks/timings.py [WORD...]    only the cases whose name has one of the words
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import archsift

PRELUDE = """
import zlib, archsift
score = lambda arch: zlib.crc32(arch.encode()) / 2**32 + len(arch) % 7
search = lambda space, budget=30: archsift.Study(space).optimize(lambda t: score(t.arch), budget)
ops = lambda count: [f"op{index}" for index in range(count)]
chain = archsift.load_space("chain.toml")
report = lambda t: {"score": score(t.arch), "ms": sum(t.arch.encode()), "mb": t.arch.count("b")}
aim = lambda budget, **goal: archsift.Study(chain, metric="score", **goal).optimize(report, budget)
def train(t):
    for step in range(t.step + 1, t.until + 1):
        t.report(value := t.arch.count("a") + score(t.arch) / 9 - 9 / step, step)
    return value
climb = lambda budget, **how: archsift.Study(chain, steps=20, **how).optimize(train, budget)
"""
LABELS = "--space chain.toml --metric score"
CASES = {
    "import optuna (for scale)": ("import optuna", 0, 0),
    "import archsift": ("import archsift", 0, 0),
    "--help": ("archsift --help", 0, 0),
    "status: trials": ("archsift status run{n}", 100, 1000),
    "trials: trials": ("archsift trials run{n}", 100, 1000),
    "ask: trials": ("archsift ask run{n}", 100, 1000),
    "tell: trials": ("archsift tell run{n} {n} 1.5", 100, 1000),
    "report: trials": ("archsift report run{n}", 100, 1000),
    "export: trials": ("archsift export run{n}", 100, 1000),
    "import: rows": (f"archsift import new{{n}} labels{{n}}.csv {LABELS}", 1000, 10_000),
    "select: labels": ("archsift select --space chain.toml -n {n}", 100, 1000),
    "predict: labels": (f"archsift predict --labels labels{{n}}.csv {LABELS}", 100, 1000),
    "predict: candidates": (
        f"archsift predict --labels labels100.csv {LABELS} --candidates labels{{n}}.csv",
        10_000,
        100_000,
    ),
    "search a table: rows": (
        "archsift search --space full{n}.toml --table full{n}.csv --metric score --budget 50",
        10_000,
        100_000,
    ),
    "search a command: trials": (
        f"archsift search {LABELS} --budget {{n}} --out command{{n}} -- echo score={{{{seed}}}}",
        10,
        100,
    ),
    "optimize: trials": ("search(chain, {n})", 50, 500),
    "optimize: choices": (
        "search(archsift.ChoiceSpace(dict.fromkeys(ops({n}), [1, 2, 4, 8])))",
        10,
        100,
    ),
    "optimize: operations": ("search(archsift.EdgeCellSpace(ops({n}), 4, zero='op0'))", 6, 60),
    "optimize: layers": ("search(archsift.ChainSpace(ops(7), {n}))", 20, 200),
    "optimize: node cell nodes": (
        "search(archsift.NodeCellSpace(ops(3), {n}, 3 * {n} // 2))",
        6,
        60,
    ),
    "optimize: edge cell nodes": ("search(archsift.EdgeCellSpace(ops(5), {n}, zero='op0'))", 4, 12),
    "optimize: reals": (
        "search(archsift.ChoiceSpace(dict.fromkeys(ops({n}), archsift.Range(0.0, 1.0))))",
        5,
        50,
    ),
    "optimize with stopping: trainings": ("climb({n}, resumable=False)", 10, 100),
    "optimize with pausing: trainings": ("climb({n}, resumable=True)", 10, 100),
    "optimize with priors: results of each of two": (
        "archsift.Study(chain, prior=['run{n}', 'other{n}']).optimize(lambda t: score(t.arch), 30)",
        100,
        1000,
    ),
    "to_dataframe: trials": ("archsift.Study.load('run{n}').to_dataframe()", 100, 1000),
    "optimize under a measured limit: trials": ("aim({n}, limits=['ms<=2000'])", 50, 500),
    "optimize under a predicate: one that fits in": (
        "aim(30, limits=[lambda config: zlib.crc32(str(config).encode()) % {n} == 0])",
        100,
        1000,
    ),
    "select under a known limit: labels": (
        "archsift select --space nasbench101 -n {n} --limit params<=1M",
        100,
        1000,
    ),
    "optimize three objectives: trials": (
        "aim({n}, objectives=dict(score='maximize', ms='minimize', mb='maximize'))",
        50,
        500,
    ),
    "fit and interval: labels": (
        "a = archsift.select(chain, {n}, method='random')\n"
        "archsift.fit(chain, a, [*map(score, a)]).interval(a)",
        300,
        3000,
    ),
    "minimize: bits": (
        "archsift.minimize(lambda x: x.sum(1), archsift.BitSpace({n}), evaluations=40_000)",
        256,
        2560,
    ),
}


def prepare(folder):
    """Spaces that no default was tuned on, with labels and studies."""

    compileall.compile_dir(Path(archsift.__file__).parent, quiet=1)  # as pip does on install

    def write_table(name, archs):
        rows = (f"{arch},{zlib.crc32(arch.encode()) / 2**32 + arch.count('a')}" for arch in archs)
        (folder / name).write_text("\n".join(["arch,score", *rows]))

    (folder / "chain.toml").write_text(f"[chain]\nops = {list('abcdefg')}\nlength = [8, 14]")
    chain = archsift.load_space(folder / "chain.toml")
    for n in (100, 1000, 10_000, 100_000):
        write_table(f"labels{n}.csv", archs := archsift.select(chain, n, method="random"))
        if n <= 1000:
            for name, liked in (("run", "a"), ("other", "b")):
                study = archsift.Study(chain, path=folder / f"{name}{n}", metric="score")
                study.add_all(archs, [arch.count(liked) + n / 1e4 for n, arch in enumerate(archs)])
        else:
            text = f"[chain]\nops = {list('abcdefghij')}\nlength = {len(str(n)) - 1}"
            (folder / f"full{n}.toml").write_text(text)
            full = archsift.load_space(folder / f"full{n}.toml")
            write_table(f"full{n}.csv", full.format(full.list_all(n)))


def seconds(case, folder):
    if case.startswith("archsift "):
        arguments = ["-m", *case.split()]
    else:
        arguments = ["-c", case if case.startswith("import") else PRELUDE + case]
    start = time.perf_counter()
    ran = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return time.perf_counter() - start


def beside_trainings(folder):
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 60: pass"]
    alone = seconds("search(chain, 150)", folder)
    trainings = [subprocess.Popen(spin) for _ in range(os.cpu_count())]
    loaded = seconds("search(chain, 150)", folder)
    for training in trainings:
        training.kill()
    print(f"150 proposals: {alone:.1f} s alone, {loaded:.1f} s with every core loaded")


def is_wanted(name):
    return any(word in name for word in sys.argv[1:] or [""])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        for name in filter(is_wanted, CASES):
            case, *sizes = CASES[name]
            times = [
                f"{n or ''} {seconds(case.format(n=n), scratch):.2f} s"
                for n in dict.fromkeys(sizes)
            ]
            print(f"{name:<46}", *(f"{shown:>16}" for shown in times), flush=True)
        if is_wanted("loaded"):
            beside_trainings(scratch)
