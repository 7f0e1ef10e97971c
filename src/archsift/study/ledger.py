"""The trials of a store, mirrored in memory as records and as genes."""

import json
from pathlib import Path

import numpy as np

from archsift.runners import Trial
from archsift.spaces import Genes, Space
from archsift.study.store import Store


class Ledger:
    def __init__(self, store: Store, space: Space, folder: Path) -> None:
        self._store, self._space, self._folder = store, space, folder
        self._revision = 0
        self.trials: list[Trial] = []
        self.genes: Genes = space.parse([])
        self.keys: list[bytes] = []
        self.taken: set[bytes] = set()

    def refresh(self) -> list[Trial]:
        """Catch up with the store, which other processes may have written."""
        rows = self._store.rows_since(self._revision)
        known = len(self.trials)
        new_genes = self._space.parse([row["arch"] for row in rows if row["number"] >= known])
        new_configs = self._space.configs(new_genes) if len(new_genes) else []
        for row in rows:
            fields = dict(row)
            self._revision = max(self._revision, fields.pop("revision"))
            number = fields["number"]
            fields["metrics"] = json.loads(fields["metrics"])
            config = self.trials[number].config if number < known else new_configs[number - known]
            trial = Trial(**fields, config=config, dir=self.folder_of(number))
            self.trials[number : number + 1] = [trial]
        if len(new_genes):
            self.genes = np.concatenate([self.genes, new_genes])
            self.keys += self._space.keys(new_genes).tolist()
            self.taken.update(self.keys[known:])
        return self.trials

    def folder_of(self, number: int) -> Path:
        return self._folder / "trials" / str(number)
