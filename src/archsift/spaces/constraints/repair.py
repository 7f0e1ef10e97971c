"""Changing architectures until they meet rules on their choices.

Drawing until all rules hold is hopeless in a long repeat: if half of the layers pass, one stack
of 48 in 10**14 does. So each clause of a rule is mended on its own, through the genes that it
reads. An ordering is sorted. A clause with an answer for each element has its offending elements
redrawn. Any other clause, such as a total, is walked down its graded excess.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.constraints.evaluation import numbers_in, padded
from archsift.spaces.constraints.expression import Expression
from archsift.spaces.genome import Genome
from archsift.spaces.variables import Variable

# The draws that supply new values, so that these come as often as the space itself gives them.
# More hold rarer values, and take longer to draw.
_DONORS = 256
# After this many vain steps in a row, what lies around the offending elements may change too.
# A lower number gets unstuck sooner, and changes more of the architecture than it needs to.
_PATIENCE = 5
# A move changes one choice in a direction: to lower values (-1), to nearby ones, or to higher (1).
_DIRECTIONS, _NEARBY = 3, 0


class Repair:
    """Mends architectures of `space`, so that they meet `rules`."""

    def __init__(self, space: Genome, rules: Sequence[Expression]) -> None:
        donors = space.sample(_DONORS, np.random.default_rng(0))
        clauses = [_Clause(space, clause, donors) for rule in rules for clause in rule.clauses()]
        # Sorting comes last, since the other steps undo an order, and it keeps their totals.
        self._clauses = sorted(clauses, key=lambda clause: abs(clause.rule.ordering))

    def __call__(self, genes: Genes, rng: Generator, passes: int, steps: int) -> Genes:
        """Architectures that are like `genes`, and mostly meet the rules. Check them.

        It makes several `passes` through the clauses, since mending one may break another. In
        each, a clause gets so many `steps` at most.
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
    """One part of a rule, with the values that may replace those which break it."""

    def __init__(self, space: Genome, rule: Expression, donors: Genes) -> None:
        self._space, self.rule = space, rule
        variables = space.variables(donors)
        self._repeats = rule.excess_by_element(variables)[1]
        around = [repeat for name in rule.names for repeat in variables[name].repeats]
        self._donors: dict[str, tuple[Array, Array]] = {}
        """The genes and numbers that each choice or length takes."""
        for name in dict.fromkeys([*rule.names, *around]):
            variable = variables.get(name)
            if variable and variable.columns is not None and variable.present.any():
                genes, numbers = donors[:, variable.columns], numbers_in(variable.values)
                self._donors[name] = genes[variable.present], numbers[variable.present]
        is_primary = {
            name: name in rule.names and self._repeats in ((), variables[name].repeats)
            for name in self._donors
        }
        self._names = sorted(self._donors, key=lambda name: not is_primary[name])
        self._primary_count = sum(is_primary.values()) or len(self._names)
        """How many of the names are changed from the start."""

    def mend(self, genes: Genes, rng: Generator, steps: int) -> Genes:
        """Take up to `steps` steps with each architecture that breaks the clause."""
        excess = self._excess(genes)
        rows = np.flatnonzero(_totals(excess))
        if not len(rows) or not self._names:
            return genes
        genes = genes.copy()
        if self.rule.ordering:
            genes[rows] = self._sorted(genes[rows])
            return genes
        # A row repeats a move that has helped, with twice as many elements.
        moves, streaks, failures = np.zeros((3, len(genes)), int)
        for _ in range(steps):
            fresh = rows[streaks[rows] == 0]
            choices = np.where(failures[fresh] < _PATIENCE, self._primary_count, len(self._names))
            moves[fresh] = rng.integers(_DIRECTIONS * choices)
            moved_choices, directions = moves // _DIRECTIONS, moves % _DIRECTIONS - 1
            before = _totals(excess[rows])
            for number in np.unique(moved_choices[rows]).tolist():
                group, name = rows[moved_choices[rows] == number], self._names[number]
                genes[group], excess[group] = self._step(
                    name, genes[group], excess[group], directions[group], streaks[group], rng
                )
            after = _totals(excess[rows])
            streaks[rows] = np.where(after < before, streaks[rows] + 1, 0)
            failures[rows] = np.where(after < before, 0, failures[rows] + 1)
            if not len(rows := rows[after > 0]):
                break
        return genes

    def _step(
        self,
        name: str,
        genes: Genes,
        excess: Array,
        directions: Array,
        streaks: Array,
        rng: Generator,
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
            changes = numbers[picks] - _flat(numbers_in(variable.values))
            is_against = changes * directions[:, None] <= 0
            chosen = chosen & (~is_against | (directions == _NEARBY)[:, None])
            # The further past the limit, the more elements change.
            shares = np.minimum(_totals(excess), 1) * len(columns)
            chosen = _random_subset(chosen, np.maximum(shares, 1) * 2.0**streaks, rng)
        new = np.where(chosen, donated[picks], old)
        nearby = chosen & (directions == _NEARBY)[:, None]
        new[nearby] = self._space.redraw(old[nearby], columns[np.nonzero(nearby)[1]], rng)

        moved = genes.copy()
        moved[:, columns] = new
        after = self._excess(moved)
        if is_elementwise:
            moved[:, columns] = np.where(_flat(after <= excess), new, old)
            return moved, np.minimum(after, excess)
        # Elements that stay stuck need other surroundings, however those look at first.
        is_forced = self._repeats != () and self._is_secondary(name)
        is_kept = (_totals(after) <= _totals(excess)) | is_forced
        moved[~is_kept] = genes[~is_kept]
        return moved, np.where(padded(is_kept, excess.ndim - 1), after, excess)

    def _is_secondary(self, name: str) -> bool:
        """Whether a named choice is one of those that change only when patience has run out."""
        return name in self.rule.names and name in self._names[self._primary_count :]

    def _sorted(self, genes: Genes) -> Genes:
        """Sort the values of the rule's one choice, among the places that have a number."""
        variable = self._space.variables(genes)[self.rule.names[0]]
        numbers, columns = _flat(numbers_in(variable.values)), _columns(variable)
        has_number = _flat(variable.present) & ~np.isnan(numbers)
        order = np.argsort(np.where(has_number, self.rule.ordering * numbers, np.inf), axis=1)
        values = genes[:, columns]
        in_order = np.take_along_axis(values, order, 1)
        values[has_number] = in_order[np.take_along_axis(has_number, order, 1)]
        genes[:, columns] = values
        return genes

    def _excess(self, genes: Genes) -> Array:
        return self.rule.excess_by_element(self._space.variables(genes))[0]


def _random_subset(marked: Array, counts: Array, rng: Generator) -> Array:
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
