"""The package, installed without extras and away from the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

from scripts import search_command

ROOT = Path(__file__).parents[1]
EXTRAS = ["torch", "ray", "optuna", "matplotlib", "PIL", "safetensors", "pooch", "requests"]


def test_the_wheel_searches_and_reports_with_no_extra(tmp_path, served):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    for extra in EXTRAS:
        (site / f"{extra}.py").write_text("raise ImportError('not installed')")

    environment = {"PYTHONPATH": str(site), "ARCHSIFT_CACHE": str(tmp_path / "cache")}

    def run(*command):
        options = {"cwd": tmp_path, "env": environment, "text": True}
        return subprocess.run(command, capture_output=True, **options)

    python = sys.executable
    assert str(site) in run(python, "-c", "import archsift; print(archsift.__file__)").stdout
    assert run(*search_command(tmp_path, "--budget 10", seconds=0)).stdout.endswith(",10\n")
    assert run(python, "-m", "archsift", "report", "run").returncode == 0
    assert "Every trial" in (tmp_path / "run" / "report.html").read_text()
    refused = run(
        python,
        *["-m", "archsift", "select", "--space", "nasbench101", "-n", "2", "--method", "filter"],
    )
    assert "pip install '.[torch]'" in refused.stderr
    assert "Traceback" not in refused.stderr
    download = "import archsift.benchmarks.official.nasbench101 as file; import archsift.cli; "
    download += f"file.URL = '{served[1]}/file'; archsift.cli.main(['data', 'nasbench101'])"
    refused = run(python, "-c", download)
    assert "pip install '.[data]'" in refused.stderr
    assert "Traceback" not in refused.stderr
