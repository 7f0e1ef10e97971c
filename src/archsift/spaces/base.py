"""What every space offers. Architectures travel as rows of an integer array of genes."""

import copy
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from archsift.errors import ArchError, InputError, import_extra, quoted
from archsift.spaces.arrays import all_combinations, spellings, uniform_masks
from archsift.spaces.facts import FactSource, PerArchFacts, is_built
from archsift.spaces.parsing import read_rows
from archsift.spaces.rules import Rule
from archsift.spaces.variables import Variable

Array = NDArray[Any]
Genes = NDArray[np.integer[Any]]
Config = dict[str, Any]
Configs = Sequence[Mapping[str, Any]]
Arch = str | Mapping[str, Any]
"""An architecture as users give it: its text form or its config."""
Features = dict[str, Array]
"""Named groups of features, each of shape (features, architectures)."""
OF_A_CHOICE = "#"
"""A group that describes one choice is named by its kind, this sign and the choice's gene."""

MAX_TEXT_LENGTH = 100_000
# The most architectures that are worth listing whole.
LISTABLE = 1_000_000
_REPAIR_ROUNDS = 12
_Row = TypeVar("_Row")


class Carried(NamedTuple):
    """Configs that were tried before a space changed, as the changed space sees them."""

    cover: "Space"
    """A space that reads, writes and gives features for the changed space and all the configs."""
    nearest: Genes
    """In the changed space: each config itself if it is inside, or else one that is like it."""
    inside: Array


class Graph(NamedTuple):
    """A cell or a chain, to be drawn."""

    labels: list[str]
    """In a topological order."""
    edges: list[tuple[int, int]]
    numbers: dict[int, int]
    """For each label that stands for a node of a cell, that node's number in the config."""


class Space(ABC):
    """A set of architectures. Every method on genes takes and returns a batch."""

    sizes: Array
    """How many values each gene takes."""
    dtype: type[np.integer[Any]] = np.uint8
    fact_sources: tuple[FactSource, ...] = ()
    built_in: str | None = None
    ops: tuple[str, ...] = ()
    """The operations of a cell or chain. Other spaces have none."""
    zero: str | None = None
    """The operation that means no edge."""
    identity: str | None = None
    """The operation that changes nothing."""
    slots: range = range(0)
    """Where a list of operations is a whole architecture: how long that list may be."""
    rules: tuple[Rule, ...] = ()
    """The space's own rules. See `with_rules`."""
    _restrict: ClassVar[Callable[["Space", Sequence[str]], "Space"]]

    # What a new kind of space must define.

    @abstractmethod
    def _describe(self) -> dict[str, Any]:
        """The space's kind and its arguments."""

    @abstractmethod
    def format(self, genes: Genes) -> list[str]:
        """The text form of each architecture."""

    @abstractmethod
    def configs(self, genes: Genes) -> list[Config]:
        """Each architecture as a dict. `parse` reads it back, also after a trip through JSON."""

    @abstractmethod
    def features(self, genes: Genes) -> Features:
        """Numbers that describe canonical genes to a predictor."""

    @abstractmethod
    def _parse(self, texts: Sequence[str]) -> Genes:
        """Read text forms, or raise `ArchError` with the reason and the index."""

    @abstractmethod
    def _parse_configs(self, configs: Configs) -> Genes:
        """Read configs, or raise `ArchError` with the reason and the index."""

    # What it may redefine.

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        """Take over configs from earlier spaces of this kind, oldest first.

        Raises `InputError` where they would lose their meaning. A space that does not redefine
        this can be widened, but not narrowed.
        """
        return Carried(self, self._parse_configs(configs), np.ones(len(configs), bool))

    def _translate(self, source: Self, genes: Genes) -> Genes:
        """The genes, in this space, of architectures of a space that it covers."""
        return genes if source is self else self._parse_configs(source.configs(genes))

    def canonical(self, genes: Genes) -> Genes:
        """The one spelling that stands for all equivalent ones."""
        return genes

    def decode(self, genes: Genes) -> Any:
        """A batch as an objective of `minimize` takes it."""
        return self.format(genes)

    def split(self, genes: Genes) -> Iterator[tuple[str, "Space", Genes]]:
        """The name, space and genes of each cell, chain or vector that is not in a repeat.

        Such a space is its own, unnamed one.
        """
        yield "", self, genes

    def used_ops(self, config: Config) -> list[str]:
        """The operations that a cell's or chain's config has, in turn."""
        return list(config.get("ops", ()))

    def config_of(self, ops: Sequence[str]) -> Config:
        """The inverse of `used_ops`, for a space that has `slots`."""
        return {"ops": list(ops)}

    def graph(self, config: Config) -> Graph:
        """A cell's or chain's config as boxes and arrows."""
        labels = ["input", *self.used_ops(config), "output"]
        return Graph(labels, [(i, i + 1) for i in range(len(labels) - 1)], {})

    def variables(self, genes: Genes) -> Mapping[str, Variable]:
        """The values of each choice, by its flat name. Each is computed when it is asked for."""
        return {}

    def is_valid(self, genes: Genes) -> Array:
        """Which architectures may be proposed."""
        return np.ones(len(genes), bool)

    def sample(self, n: int, rng: Generator) -> Genes:
        """Draw `n` valid architectures, with replacement."""
        return rng.integers(self.sizes, size=(n, len(self.sizes))).astype(self.dtype)

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        """Another value for each of the given genes."""
        sizes = self.sizes[columns]
        return (values + 1 + (rng.random(len(values)) * (sizes - 1)).astype(int)) % sizes

    def step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        """One small change to each architecture, at the gene in `columns` or at a drawn one.

        The result may be invalid, or the same architecture. `mutate` steps until it is neither.
        """
        if columns is None:
            columns = (rng.random(len(genes)) * len(self.sizes)).astype(int)
        children, places = genes.copy(), np.arange(0, genes.size, len(self.sizes)) + columns
        children.put(places, self.redraw(children.take(places), columns, rng))
        return children

    @property
    def fine_genes(self) -> Array:
        """The genes that hold a range of so many numbers that it is as good as continuous."""
        return np.zeros(0, int)

    def fine_levels(self, genes: Genes) -> Array:
        """Shape (architectures, fine genes): where each value lies in its range, from 0 to 1."""
        return np.zeros((len(genes), 0))

    def with_fine_levels(self, genes: Genes, levels: Array) -> Genes:
        """The architectures with the values nearest to `levels`. They may turn invalid."""
        return genes

    def list_all(self, limit: int) -> Genes | None:
        """Every distinct valid architecture, or None if there are too many to list."""
        if math.prod(self.sizes.tolist()) > limit:
            return None
        return all_combinations(self.sizes).astype(self.dtype)

    # What differs where a space also holds results from outside it. See `revision`.

    @property
    def declared(self) -> "Space":
        """The space as its user wrote it."""
        return self

    @property
    def outside(self) -> Genes:
        """The architectures that have genes and features here, but are no part of the space."""
        return np.zeros((0, len(self.sizes)), self.dtype)

    def nearest(self, genes: Genes) -> Genes:
        """`genes`, with each architecture from outside replaced by one inside that is like it."""
        return genes

    def per_row(self, genes: Genes, show: Callable[["Space", Genes], list[_Row]]) -> list[_Row]:
        """Each row as `show(space, genes)` gives it, for the plain space that holds the row."""
        return show(self, genes)

    # What all spaces share.

    def is_inside(self, genes: Genes) -> Array:
        """Which architectures are not among `outside`."""
        return (self.nearest(genes) == genes).all(1)

    def describe(self) -> dict[str, Any]:
        """The space as plain data, in the layout of a space file."""
        return {"built_in": self.built_in} if self.built_in else self._describe()

    @property
    def kind(self) -> str:
        """The name of its table in a space file, such as `chain`."""
        return next(iter(self._describe()))

    def parse(self, archs: Iterable[Arch]) -> Genes:
        """Read architectures, each given as a config or as any spelling of its text form."""
        if isinstance(archs, str | Mapping):
            raise InputError(f"Expected a list of architectures, not one: write [{quoted(archs)}].")
        listed = list(archs)
        try:
            return self._read(listed)
        except ArchError as error:
            message = f"Cannot read the architecture {quoted(listed[error.index])}: {error}"
            raise ArchError(message, error.index) from None

    def keys(self, genes: Genes) -> NDArray[np.bytes_]:
        """Byte strings that are equal exactly for equivalent architectures."""
        return spellings(self.canonical(genes))

    def key(self, arch: Arch) -> str:
        """The text form that all equivalent spellings of `arch` share."""
        return self.format(self.canonical(self.parse([arch])))[0]

    def distinct(self, genes: Genes) -> Genes:
        """The first spelling of each architecture, in the order given."""
        return genes[np.sort(np.unique(self.keys(genes), return_index=True)[1])]

    def mutate(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        """A valid, different neighbour of each architecture; the parent if none turns up.

        `columns` says which gene to try first. Without it, one is drawn.
        """
        genes = self.nearest(genes)
        children, walkers = genes.copy(), genes.copy()
        parent_keys = self.keys(genes)
        waiting = np.arange(len(genes))
        for _ in range(_REPAIR_ROUNDS):
            if not len(waiting):
                break
            walkers, columns = self.step(walkers, rng, columns), None
            valid = self.is_valid(walkers)
            done = valid & (self.keys(walkers) != parent_keys[waiting])
            children[waiting[done]] = walkers[done]
            # Silent changes pile up, and so do some invalid ones: moving an edge takes two.
            restart = ~valid & (rng.random(len(valid)) < 0.5)
            walkers[restart] = genes[waiting[restart]]
            walkers, waiting = walkers[~done], waiting[~done]
        return children

    def mutate_each_gene(self, genes: Genes, rate: float, rng: Generator) -> Genes:
        """Redraw every gene with probability `rate`."""
        genes = self.nearest(genes)

        def attempt(rows: Array | slice) -> Genes:
            children = genes[rows].copy()
            flat = children.reshape(-1)
            hits = rng.choice(flat.size, rng.binomial(flat.size, rate), replace=False)
            flat[hits] = self.redraw(flat[hits], hits % len(self.sizes), rng)
            return children

        return self._until_valid(attempt, fallback=genes)

    def cross(
        self,
        mothers: Genes,
        fathers: Genes,
        rng: Generator,
        masks: Callable[[int, int, Generator], Array] | None = None,
    ) -> Genes:
        """Take the father's gene where `masks(rows, genes, rng)` is true; by default, at random."""
        mothers, fathers = self.nearest(mothers), self.nearest(fathers)

        def attempt(rows: Array | slice) -> Genes:
            mother = mothers[rows]
            mask = (masks or uniform_masks)(len(mother), len(self.sizes), rng)
            return mother ^ ((mother ^ fathers[rows]) * mask)

        return self._until_valid(attempt, fallback=mothers)

    def with_rules(self, rules: Sequence[str]) -> "Space":
        """A copy of the space that holds only the architectures which meet these rules too.

        Args:
            rules: Conditions on the choices, such as `"d % layers.heads == 0"`. They are stored
                with the space, and all that draws from it obeys them.

        Raises:
            InputError: A rule cannot be read, or nothing meets the rules.
        """
        return Space._restrict(self, rules)

    @property
    def without_rules(self) -> "Space":
        """The space as it was before `with_rules`."""
        return self

    def with_facts(self, facts: Callable[[Any], Mapping[str, Any]], *, batch: bool = False) -> Self:
        """A copy of the space that also knows cheap facts, such as a parameter count.

        `facts(config)` returns a dict of numbers. With `batch=True` it takes canonical genes
        instead, and returns a dict of arrays.
        """
        extended = copy.copy(self)
        source = facts if batch else PerArchFacts(facts, self.configs)
        extended.fact_sources = (*self.fact_sources, source)
        return extended

    def with_model(self, build: Callable[[Config], Any], example_input: Any) -> Self:
        """A copy of the space that knows the facts `params` and `flops` of your PyTorch model.

        A config whose model fails to build, or to run on the example, is never trained.

        Args:
            build: Takes a config and returns a `torch.nn.Module`.
            example_input: What the model is called with: a tensor, a tuple of arguments or a dict
                of keyword arguments, or a function of the config that gives one of those. `flops`
                are for one forward pass on it, with a multiply-add counted as two.

        Example:
            space.with_model(lambda config: Net(**config), torch.zeros(1, 3, 32, 32))
        """
        import_extra("torch", "torch", "Counting a model")
        from archsift.spaces.models import ModelCounter

        if not callable(build):
            raise InputError(f"build must be a function of a config, not {quoted(build)}.")
        source = PerArchFacts(ModelCounter(build, example_input), self.configs, ("params", "flops"))
        return self.with_facts(source, batch=True)

    def facts(self, genes: Genes) -> dict[str, Array]:
        """The cheap facts of canonical genes, by name."""
        return {
            name: np.asarray(values, float)
            for source in self.fact_sources
            for name, values in source(genes).items()
        }

    @property
    def slow_sources(self) -> list[PerArchFacts]:
        """The sources of facts that are called for each architecture, those of parts included."""
        return [source for source in self.all_fact_sources if isinstance(source, PerArchFacts)]

    @property
    def all_fact_sources(self) -> list[FactSource]:
        return list(self.fact_sources)

    def confirmed(self, genes: Genes) -> Array:
        """Which valid architectures may really be trained. It computes facts, so ask for few."""
        if not self.slow_sources:
            return np.ones(len(genes), bool)
        return is_built(self.facts(self.canonical(genes)))

    @property
    def fact_names(self) -> list[str]:
        return list(self.facts(self.canonical(self.sample(1, np.random.default_rng(0)))))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe()})"

    def _read(self, archs: Sequence[Any]) -> Genes:
        """Read the texts as one batch, and the configs as another."""
        texts, configs = [], []
        for index, arch in enumerate(archs):
            if isinstance(arch, str) and len(arch) <= MAX_TEXT_LENGTH:
                texts.append(index)
            elif isinstance(arch, Mapping):
                configs.append(index)
            else:
                raise ArchError(
                    "expected its config (a dict), or its text form, of up to "
                    f"{MAX_TEXT_LENGTH:,} characters.",
                    index,
                )
        genes = np.zeros((len(archs), len(self.sizes)), self.dtype)
        if texts:
            genes[texts] = read_rows(archs, texts, self._parse)
        if configs:
            genes[configs] = read_rows(archs, configs, self._parse_configs)
        return genes

    def _until_valid(self, attempt: Callable[[Array | slice], Genes], fallback: Genes) -> Genes:
        children = attempt(slice(None))
        broken = np.flatnonzero(~self.is_valid(children))
        for _ in range(_REPAIR_ROUNDS):
            if not len(broken):
                return children
            children[broken] = attempt(broken)
            broken = broken[~self.is_valid(children[broken])]
        children[broken] = fallback[broken]
        return children


def check_space(space: object) -> None:
    if not isinstance(space, Space):
        raise InputError(f"Expected a space, such as load_space(...), not {quoted(space)}.")


def carry_from(space: Space, configs: Configs, earlier: Sequence[Space]) -> Carried:
    """Take over configs from earlier spaces, which must be of the same kind as `space`."""
    for before in earlier:
        if before.kind != space.kind:
            raise InputError(f"its kind was [{before.kind}] and is [{space.kind}].")
    return space._carry(configs, [before.without_rules for before in earlier])


def is_number(value: object) -> bool:
    """Booleans and NaN do not count."""
    # The first test is only for speed: asking an abstract class takes ten times as long.
    is_real = type(value) in (int, float) or (
        isinstance(value, numbers.Real) and not isinstance(value, bool)
    )
    return is_real and bool(value == value)
