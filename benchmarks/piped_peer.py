"""A peer in another process, such as `ask_tell.py`, which describes the protocol."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from grid_table import Grid

from archsift.benchmarks.harness import Record
from archsift.benchmarks.oracles.table import TableOracle
from archsift.errors import ArchsiftError

# A peer that only repeats itself is stopped after this many asks for each training in the budget.
_PATIENCE = 3


def ask_tell_command(python: str, peer: str) -> list[str]:
    return [python, str(Path(__file__).with_name("ask_tell.py")), peer]


def piped_search(
    command: Sequence[str],
    grid: Grid,
    oracle: TableOracle,
    seed: int,
    earlier: Sequence[Record] = (),
) -> None:
    """Ordered choices are offered as whole ranks. An invalid config gets the worst loss so far."""
    task = {
        "seed": seed,
        "earlier": list(earlier),
        "budget": oracle.budget,
        "sizes": grid.space.sizes.tolist(),
        "ordered": [not isinstance(values[0], str) for values in grid.space.options.values()],
    }
    # These peers take only finite losses, so the table's worst stands in until one is known.
    worst_row = int(grid.log_ranks.argmax())
    worst_of_all = float(grid.scores[worst_row]) * (-1 if grid.minimize else 1)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as peer:
        assert peer.stdin
        assert peer.stdout
        message: object = task
        for _ in range(_PATIENCE * oracle.budget):
            if oracle.is_spent:
                return
            print(json.dumps(message), file=peer.stdin, flush=True)
            if not (line := peer.stdout.readline()):
                raise ArchsiftError(f"The peer ended early. See above what {command} printed.")
            genes = np.array([json.loads(line)])
            worst = min(oracle.signals.values(), default=worst_of_all)
            message = -(oracle(genes) if oracle.allows(genes) else worst)
