"""Changing architectures until they meet rules on their choices.

Drawing until all rules hold is hopeless in a long repeat: if half of the layers pass, one stack
of 48 in 10**14 does. So each clause of a rule is mended on its own, through the genes that it
reads. An ordering is sorted. A clause with an answer for each element has its offending elements
redrawn. Any other clause, such as a total, is walked down its graded excess.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from archsift.spaces.base import Array, Genes, Space
from archsift.spaces.rule_evaluation import numbers_in, padded
from archsift.spaces.rules import Rule
from archsift.spaces.variables import Variable

# The draws that supply new values, so that these come as often as the space itself gives them.
_DONORS = 256
# After this many vain steps in a row, what lies around the offending elements may change too.
_PATIENCE = 5
# A move goes one of three ways: to lower values (-1), to nearby ones, or to higher ones (1).
_NEARBY = 0


class Repair:
    def __init__(self, space: Space, rules: Sequence[Rule]) -> None:
        donors = space.sample(_DONORS, np.random.default_rng(0))
        clauses = [_Clause(space, clause, donors) for rule in rules for clause in rule.clauses()]
        # Sorting comes last, since the other steps undo an order, and it keeps their totals.
        self._clauses = sorted(clauses, key=lambda clause: abs(clause.rule.ordering))

    def __call__(self, genes: Genes, rng: Generator, passes: int, steps: int) -> Genes:
        """Architectures that are like `genes`, and mostly meet the rules. Check them.

        Args:
            genes: The architectures. Those that meet the rules stay as they are.
            rng: The source of randomness.
            passes: How often to go through the clauses, since mending one may break another.
            steps: The most steps for one clause in one pass.
        """
        genes, rows = genes.copy(), np.arange(len(genes))
        for _ in range(passes):
            before = mended = genes[rows]
            for clause in self._clauses:
                mended = clause.mend(mended, rng, steps)
            genes[rows] = mended
            rows = rows[(mended != before).any(1)]
            if not len(rows):
                break
        return genes


class _Clause:
    def __init__(self, space: Space, rule: Rule, donors: Genes) -> None:
        self._space, self.rule = space, rule
        variables = space.variables(donors)
        self._repeats = rule.excess_by_element(variables)[1]
        around = [repeat for name in rule.names for repeat in variables[name].repeats]
        self._donors = {
            name: (donors[:, own.columns][own.present], numbers_in(own.values)[own.present])
            for name in dict.fromkeys([*rule.names, *around])
            if (own := variables.get(name)) and own.columns is not None and own.present.any()
        }
        """The genes and numbers that each choice or length takes."""
        is_first = {
            name: name in rule.names and self._repeats in ((), variables[name].repeats)
            for name in self._donors
        }
        self._names = sorted(self._donors, key=lambda name: not is_first[name])
        self._first = sum(is_first.values()) or len(self._names)
        """How many of the names are changed from the start."""

    def mend(self, genes: Genes, rng: Generator, steps: int) -> Genes:
        excess = self._excess(genes)
        rows = np.flatnonzero(_totals(excess))
        if not len(rows) or not self._names:
            return genes
        genes = genes.copy()
        if self.rule.ordering:
            genes[rows] = self._sorted(genes[rows])
            return genes
        # A row repeats a move that has helped, with twice as many elements.
        moves, gains, failures = np.zeros((3, len(genes)), int)
        for _ in range(steps):
            fresh = rows[gains[rows] == 0]
            choices = np.where(failures[fresh] < _PATIENCE, self._first, len(self._names))
            moves[fresh] = rng.integers(3 * choices)
            before = _totals(excess[rows])
            for number in np.unique(moves[rows] // 3).tolist():
                own = rows[moves[rows] // 3 == number]
                genes[own], excess[own] = self._step(
                    self._names[number],
                    genes[own],
                    excess[own],
                    moves[own] % 3 - 1,
                    gains[own],
                    rng,
                )
            after = _totals(excess[rows])
            gains[rows] = np.where(after < before, gains[rows] + 1, 0)
            failures[rows] = np.where(after < before, 0, failures[rows] + 1)
            if not len(rows := rows[after > 0]):
                break
        return genes

    def _step(
        self, name: str, genes: Genes, excess: Array, ways: Array, gains: Array, rng: Generator
    ) -> tuple[Genes, Array]:
        """Redraw elements of one choice, and keep what does no harm. Gives genes and excess."""
        variable = self._space.variables(genes)[name]
        columns = _columns(variable)
        old = genes[:, columns]
        is_elementwise = bool(self._repeats) and variable.repeats == self._repeats
        chosen = _flat(variable.present & (excess > 0) if is_elementwise else variable.present)
        donated, numbers = self._donors[name]
        picks = rng.integers(len(donated), size=old.shape)
        if not is_elementwise:
            # Text has no order, and NaN compares false, so any other value is taken for it.
            is_against = (numbers[picks] - _flat(numbers_in(variable.values))) * ways[:, None] <= 0
            chosen = chosen & (~is_against | (ways == _NEARBY)[:, None])
            shares = np.minimum(_totals(excess), 1) * len(columns)
            chosen = _some_of(chosen, np.maximum(shares, 1) * 2.0**gains, rng)
        new = np.where(chosen, donated[picks], old)
        nearby = chosen & (ways == _NEARBY)[:, None]
        new[nearby] = self._space.redraw(old[nearby], columns[np.nonzero(nearby)[1]], rng)

        moved = genes.copy()
        moved[:, columns] = new
        after = self._excess(moved)
        if is_elementwise:
            moved[:, columns] = np.where(_flat(after <= excess), new, old)
            return moved, np.minimum(after, excess)
        # Elements that stay stuck need other surroundings, however those look at first.
        is_kept = (_totals(after) <= _totals(excess)) | (
            self._repeats != () and self._is_last(name)
        )
        moved[~is_kept] = genes[~is_kept]
        return moved, np.where(padded(is_kept, excess.ndim - 1), after, excess)

    def _is_last(self, name: str) -> bool:
        """Whether a named choice is one of those that change only when patience has run out."""
        return name in self.rule.names and name in self._names[self._first :]

    def _sorted(self, genes: Genes) -> Genes:
        variable = self._space.variables(genes)[self.rule.names[0]]
        numbers, columns = _flat(numbers_in(variable.values)), _columns(variable)
        counts = _flat(variable.present) & ~np.isnan(numbers)
        order = np.argsort(np.where(counts, self.rule.ordering * numbers, np.inf), axis=1)
        own = genes[:, columns]
        own[counts] = np.take_along_axis(own, order, 1)[np.take_along_axis(counts, order, 1)]
        genes[:, columns] = own
        return genes

    def _excess(self, genes: Genes) -> Array:
        return self.rule.excess_by_element(self._space.variables(genes))[0]


def _some_of(marked: Array, counts: Array, rng: Generator) -> Array:
    """About `counts` of each row's marks, at random, and at least one where it has any."""
    lots = np.where(marked, rng.random(marked.shape), np.inf)
    shares = (counts - 1) / np.maximum(marked.sum(1), 1)
    return marked & (lots <= np.maximum(lots.min(1), shares)[:, None])


def _columns(variable: Variable) -> Array:
    assert variable.columns is not None
    return np.ravel(variable.columns)


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _totals(excess: Array) -> Array:
    return np.sum(excess, tuple(range(1, excess.ndim)))
