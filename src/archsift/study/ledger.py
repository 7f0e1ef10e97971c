"""The trials of a store, mirrored in memory as records and as genes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from archsift.runners import Trial
from archsift.spaces import Config, Genes, Space
from archsift.study.owners import is_alive
from archsift.study.results import respelled
from archsift.study.store import Store


class Ledger:
    def __init__(self, store: Store, space: Space, folder: Path, names: Sequence[str]) -> None:
        """`names` are the metrics that the goal needs, which results may spell in another case."""
        self._store, self._space, self.folder, self._names = store, space, folder, names
        self._revision = 0
        self.trials: list[Trial] = []
        self.genes: Genes = space.parse([])
        self.keys: list[bytes] = []
        self.taken: set[bytes] = set()
        self.spent = 0
        """Trials that count against the budget: all but results from elsewhere."""
        self.owners: dict[int, str] = {}
        """The search that runs each running trial. Those from `ask` have none."""

    def refresh(self) -> list[Trial]:
        """Catch up with the store, which other processes may have written."""
        with self._store.lock:
            rows = self._store.rows_since(self._revision)
            known = len(self.trials)
            new_rows = [row for row in rows if row["number"] >= known]
            configs = self._extend([row["arch"] for row in new_rows]) if new_rows else []
            self.spent += sum(row["origin"] != "added" for row in new_rows)
            for row in rows:
                fields, number = dict(row), row["number"]
                self._revision = max(self._revision, fields.pop("revision"))
                self.owners.pop(number, None)
                if (owner := fields.pop("owner")) and row["state"] == "running":
                    self.owners[number] = owner
                fields["metrics"] = respelled(json.loads(fields["metrics"]), self._names)
                fields["ruled_out"] = bool(fields["ruled_out"])
                config = self.trials[number].config if number < known else configs[number - known]
                trial = Trial(**fields, config=config, dir=self.folder_of(number))
                self.trials[number : number + 1] = [trial]
            return self.trials

    def interrupted(self) -> list[Trial]:
        with self._store.lock:
            trials = self.refresh()
            dead = {
                owner for owner in set(self.owners.values()) if not is_alive(self.folder, owner)
            }
            return [
                trials[number] for number, owner in sorted(self.owners.items()) if owner in dead
            ]

    def folder_of(self, number: int) -> Path:
        return self.folder / f"trials/{number}"

    def _extend(self, archs: list[str]) -> list[Config]:
        genes = self._space.parse(archs)
        keys, configs = self._space.keys(genes).tolist(), self._space.configs(genes)
        self.genes = np.concatenate([self.genes, genes])
        self.keys += keys
        self.taken.update(keys)
        return configs
