"""Input past a stated limit is refused, and input at one works, under a cap on memory and time."""

import gzip
import resource
import subprocess
import sys
import zipfile

import openpyxl
import pytest

CAP = 2 * 2**30


def run_capped(code, folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-c", f"from archsift import *\n{code}"]
    return subprocess.run(command, cwd=folder, preexec_fn=cap, capture_output=True, text=True)


REFUSED = [
    "ChoiceSpace({'n': range(10**12)})",
    "ChoiceSpace({f'c{i}': [1] for i in range(1001)})",
    "ChainSpace(['a'], 10**9)",
    "ChainSpace(map(str, range(129)), 2)",
    "NodeCellSpace(['a'], 10**5)",
    "EdgeCellSpace(['a'], 10**5)",
    "BitSpace(10**12)",
    "select(BitSpace(10**6), 2)",
    "select(BitSpace(99), 10**9)",
    "load_space('nasbench101').key('conv3x3~0|' * 9000 + 'output~1')",
    "load_space('nasbench201').key('|' * 10**8)",
    "load_space('huge.toml')",
    "load_space('nested.toml')",
    "read_results('bomb.csv.gz', BitSpace(2))",
    "read_results('wide.csv', BitSpace(2))",
    "read_results('bomb.xlsx', BitSpace(2))",
    "read_results('sparse.xlsx', BitSpace(2))",
    "read_results('deep.jsonl', BitSpace(2))",
]


def test_input_past_a_limit_is_refused(tmp_path):
    with (tmp_path / "huge.toml").open("wb") as file:
        file.truncate(2**33)
    (tmp_path / "nested.toml").write_text(f"[{'parts.a.' * 2000}choices]\nn = [1]")
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"0" * 2**24) * 400)
    (tmp_path / "wide.csv").write_text("arch" + ",x" * 20_000)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("xl/sharedStrings.xml", b" " * (2**26 + 1))
    sparse = openpyxl.Workbook()
    sparse.active.append(["arch"])
    for row in range(2, 400):
        sparse.active.cell(row, 16_384, 1)
    sparse.save(tmp_path / "sparse.xlsx")
    (tmp_path / "deep.jsonl").write_text('{"a":' * 100_000)
    code = (
        "from archsift.tables import read_results\n"
        f"for case in {REFUSED}:\n"
        "    try: eval(case)\n"
        "    except InputError: print(case)"
    )
    ran = run_capped(code, tmp_path)
    assert ran.stdout.splitlines() == REFUSED, ran.stderr


@pytest.mark.parametrize(
    "space",
    [
        "ChoiceSpace({f'c{i}': [f'v{j}' for j in range(50)] for i in range(1000)})",
        "ChainSpace(map(str, range(128)), (1, 250))",
        "EdgeCellSpace(['none', 'a'], 16, zero='none')",
        "NodeCellSpace(map(str, range(128)), 64, 99)",
    ],
    ids=["choices", "chain", "edge cell", "node cell"],
)
def test_the_largest_spaces_can_be_searched(space, tmp_path):
    code = f"study = Study({space}); study.optimize(lambda t: len(t.arch), 9); print(study.spent)"
    ran = run_capped(code, tmp_path)
    assert ran.stdout == "9\n", ran.stderr


def test_a_flood_of_output_goes_to_the_log_and_not_to_memory(tmp_path):
    flood = "import os\nfor _ in range(300): os.write(1, b'x' * 2**20)\nprint(' score=1')"
    code = (
        "import resource, sys\nfrom archsift import BitSpace, Study\n"
        "study = Study(BitSpace(2), metric='score', strategy='random')\n"
        f"study.optimize([sys.executable, '-c', {flood!r}], 1)\n"
        "peak = max(resource.getrusage(who).ru_maxrss for who in (0, -1))\n"
        "print(study.best.log.stat().st_size >> 20, peak >> 10)"
    )
    # A process's peak starts at its parent's size, so a small one stands between.
    ran = run_capped(
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])", tmp_path
    )
    logged, peak = map(int, ran.stdout.split())
    assert logged == 300
    assert peak < 150
