#!/bin/sh
# Runs a smoke subset of the tests on the lowest versions that pyproject.toml allows.
#
#     benchmarks/lower_bounds.sh [EXTRA...]
#
# It covers the core and the optuna extra. Name others, such as ray, to add them. The torch extra
# downloads several GB of CUDA libraries unless pip is pointed at an index of CPU builds.
# SCRATCH names a folder in which to keep the environment between runs.
set -eu
cd "$(dirname "$0")/.."

if [ -z "${SCRATCH:-}" ]; then
    SCRATCH=$(mktemp -d)
    trap 'rm -rf "$SCRATCH"' EXIT
fi
"${PYTHON:-python3}" -m venv "$SCRATCH/venv"
python="$SCRATCH/venv/bin/python"

"$python" - optuna "$@" > "$SCRATCH/lowest.txt" <<'END'
import sys
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = [line for name in sys.argv[1:] for line in project["optional-dependencies"][name]]
for requirement in project["dependencies"] + extras:
    print(requirement.replace(">=", "=="))
END
"$python" -m pip install --quiet --no-compile -r "$SCRATCH/lowest.txt" pytest selenium -e .

# The published strategy needs PyTorch.
selection="not published"
tests="tests/cli/test_cli.py tests/study/test_study.py tests/report/test_report.py tests/optuna/test_optuna.py"
for extra in "$@"; do
    case $extra in
        ray) tests="$tests tests/runners/test_ray.py" ;;
        torch) tests="$tests tests/nets/test_networks.py" selection="" ;;
    esac
done
# shellcheck disable=SC2086  # the list is meant to be split
"$python" -m pytest -p no:cacheprovider -k "$selection" $tests
