import gzip
import itertools
import json
import math
import sys
import time

import grid_search
import grids
import numpy as np
import pytest
from grid_table import open_grid
from piped_peer import piped_search

from archsift.errors import ArchsiftError


def write(path, header, rows):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    path.write_bytes(gzip.compress("\n".join(lines).encode()))
    return path


@pytest.fixture
def fcnet(tmp_path):
    """Each score is shared by two rows, and each training takes 10 seconds."""
    cells = itertools.product(["tanh", "relu"], [128, 8, 16, 32, 64], [0, 0.3, 0.6])
    rows = [(act, units, drop, units + drop, 10) for act, units, drop in cells]
    return open_grid(write(tmp_path / "fcnet_naval.csv.gz", "act,units,drop,valid,seconds", rows))


@pytest.fixture
def graph(tmp_path):
    """The order of the operations makes no difference."""
    names = ["links", "op_1", "op_2", "op_3", "op_4"]
    spellings = [("0", *ops) for ops in itertools.product(["gcn", "skip"], repeat=4)][:-1]
    aliases = [(*spelling, *sorted(spelling)) for spelling in spellings]
    header = ",".join([*names, *(f"row_{name}" for name in names)])
    write(tmp_path / "graph_aliases.csv.gz", header, aliases)
    rows = [(*cell, cell.count("gcn")) for cell in sorted({alias[5:] for alias in aliases})]
    return open_grid(write(tmp_path / "graph_cora.csv.gz", ",".join([*names, "valid"]), rows))


def row_of(grid, config):
    return int(grid.rows_of(grid.genes_of(config))[0])


def test_fcnet_is_minimized_and_ties_share_the_best_place(fcnet):
    def place(act, units, drop):
        return 10 ** fcnet.log_ranks[row_of(fcnet, {"act": act, "units": units, "drop": drop})]

    assert place("relu", 8, 0) == place("tanh", 8, 0) == 1
    assert place("relu", 8, 0.3) == pytest.approx(3)
    assert place("tanh", 128, 0.6) == pytest.approx(29)
    study = grid_search.new_study(fcnet, 0, strategy="random")
    run = grid_search.search(fcnet, study, 8)
    assert study.best.value == fcnet.scores[run["leaders"][-1]] == fcnet.scores[run["rows"]].min()


def test_another_spelling_of_a_row_costs_nothing(graph):
    study = grid_search.new_study(graph, 0, strategy="random")
    assert sorted(grid_search.search(graph, study, 4)["rows"]) == [0, 1, 2, 3]
    assert len(study.trials) > 4
    assert all(trial.value == trial.arch.count("gcn") > 0 for trial in study.trials)


def test_a_users_chains_are_the_rows_of_the_real_table(data):
    grid = open_grid(data / "grids" / "transnas_macro_scene.csv.gz")
    space = grid_search.new_study(grid, 0).allowed_space
    configs = space.configs(space.list_all(10_000))
    rows = grid.rows_of(grid.space.parse([grid.encode(config) for config in configs]))
    archs = grid.sheet.column("arch")
    assert [archs[row] for row in rows] == ["".join(config["ops"]) for config in configs]
    assert len(rows) == len(archs)


def test_only_trainings_that_end_by_the_simulated_deadline_count(fcnet):
    clock = time.time
    for seconds, count in [(65, 6), (5, 0)]:
        study = grid_search.new_study(fcnet, 0, strategy="random")
        assert len(grid_search.timed_search(fcnet, study, seconds)) == count
        assert study.trials[0].finished - study.trials[0].started == pytest.approx(10)
    assert time.time is clock
    assert grid_search.best_log_rank(fcnet, []) == math.log10(30)


@pytest.mark.parametrize(("target", "share"), [(3.5, 0.25), (1.5, 0.75), (1, 1), (0.9, None)])
def test_the_share_that_reaches_a_target_is_interpolated(target, share):
    assert grids.first_reaching([0.25, 0.5, 1], [3, 2, 1], target) == share


def test_a_piped_peer_pays_for_no_repeat_and_no_invalid_config(graph, tmp_path):
    asks = [[0, 0, 0, 0, 1], [0, 1, 0, 0, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1], [0, 0, 0, 1, 1]]
    script = (
        f"log = open({str(tmp_path / 'heard')!r}, 'w', buffering=1)\n"
        f"for genes in {asks}: print(input(), file=log); print(genes, flush=True)"
    )
    oracle = graph.oracle(3, 0)
    piped_search([sys.executable, "-c", script], graph, oracle, 0)
    task, *losses = map(json.loads, (tmp_path / "heard").read_text().splitlines())
    assert task["sizes"] == [1, 2, 2, 2, 2]
    assert losses == [-3, -3, -4, -3]
    assert list(oracle.signals.values()) == [3, 4, 2]
    with pytest.raises(ArchsiftError, match="ended early"):
        piped_search([sys.executable, "-c", "input()"], graph, graph.oracle(3, 0), 0)


def test_the_script_compares_with_kept_peers(fcnet, tmp_path, capsys):
    def run(part, *more):
        options = ["--keep", str(tmp_path / "kept"), "--table", "naval", "--seeds", "1", *more]
        grids.main([part, str(tmp_path), "tuning", "--study", '{"strategy": "random"}', *options])
        return capsys.readouterr().out

    with pytest.raises(SystemExit, match="Run `peers` first"):
        run("trainings")
    run("peers", "--method", "random")
    ours = grid_search.search(fcnet, grid_search.new_study(fcnet, 0, strategy="random"), 30)
    needed = 1 + np.flatnonzero(fcnet.log_ranks[ours["rows"]] == 0)[0]
    assert f"a saving of {100 / needed:.2f}." in run("trainings", "--trainings", "30")
    assert "| fcnet_naval | 300 | 0.00 |" in run("seconds", "--shares", "0.1")
