"""What every space offers. Architectures travel as rows of an integer array of genes."""

import copy
import numbers
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, final

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError, import_extra, quoted
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.constraints.constraint import (
    Constraint,
    NotKnown,
    Predicate,
    Stage,
    check_constraints,
    on_choices,
)
from archsift.spaces.constraints.sampling import ConstraintSampler
from archsift.spaces.facts.sources import PerArchFacts, PerArchSignals, is_built
from archsift.spaces.genome import Genome
from archsift.spaces.parsing import read_rows

Config = dict[str, Any]
Configs = Sequence[Mapping[str, Any]]
Arch = str | Mapping[str, Any]
"""An architecture as users give it: its text form or its config."""
Features = dict[str, Array]
"""Named groups of features, each of shape (features, architectures)."""
OF_A_CHOICE = "#"
"""A group that describes one choice is named by its kind, this sign and the choice's gene."""

MAX_TEXT_LENGTH = 100_000
MAX_RULES = 100


class Carried(NamedTuple):
    """Configs that were tried before a space changed, as the changed space sees them."""

    cover: Space
    """A space that reads, writes and gives features for the changed space and all the configs."""
    nearest: Genes
    """In the changed space: each config itself if it is inside, or else one that is like it."""
    inside: Array
    """Which configs lie in the changed space."""


class Space(Genome):
    """A set of architectures: the base of every kind of space.

    Make one with `load_space`, or with a class such as `ChoiceSpace`. An architecture has three
    forms. Its config is a dict for your code, and its text form is a line for people and files.
    Its genes are a row of integers, in which the search handles many architectures at once.
    """

    rules: tuple[Constraint, ...] = ()
    """The constraints that are stored with the space. See `with_rules`."""
    sampler: ConstraintSampler[Self] | None = None
    """Keeps the space within its constraints, if it has any."""

    # What a new kind of space must define, beside the methods of `Genome`.

    @abstractmethod
    def _describe(self) -> dict[str, Any]:
        """The space's kind and its arguments."""

    @abstractmethod
    def features(self, genes: Genes) -> Features:
        """Numbers that describe canonical genes to a predictor."""

    @abstractmethod
    def _parse(self, texts: Sequence[str]) -> Genes:
        """Read text forms, or raise `ArchError` with the reason and the index."""

    @abstractmethod
    def _parse_configs(self, configs: Configs) -> Genes:
        """Read configs, or raise `ArchError` with the reason and the index."""

    # What it may redefine, beside the methods of `Genome`.

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        """Take over configs from earlier spaces of this kind, oldest first.

        Raises `InputError` where they would lose their meaning. A space that does not redefine
        this can be widened, but not narrowed.
        """
        return Carried(self, self._parse_configs(configs), np.ones(len(configs), bool))

    def decode(self, genes: Genes) -> Any:
        """A batch as an objective of `minimize` takes it."""
        return self.format(genes)

    # What differs where a space also holds results from outside it. See `revision`.

    @property
    def declared(self) -> Space:
        """The space as its user wrote it."""
        return self

    def per_row[Row](self, genes: Genes, show: Callable[[Space, Genes], list[Row]]) -> list[Row]:
        """Each row as `show(space, genes)` gives it, for the plain space that holds the row."""
        return show(self, genes)

    # Descriptions and text forms.

    def describe(self) -> dict[str, Any]:
        """Describe the space as plain data, in the layout of a space file.

        Returns:
            A dict that JSON can hold. It has the space's rules, but no facts from your own code.

        Example:
            >>> archsift.ChainSpace(["conv", "pool"], length=3).describe()
            {'chain': {'ops': ['conv', 'pool'], 'length': 3}}
        """
        rules = {"rules": [rule.text for rule in self.rules]} if self.rules else {}
        return self._describe() | rules

    @property
    def kind(self) -> str:
        """The name of its table in a space file, such as `chain`."""
        return next(iter(self._describe()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe()})"

    def parse(self, archs: Iterable[Arch]) -> Genes:
        """Read architectures into genes.

        Args:
            archs: A list of architectures. Each is a config, or any spelling of its text form.

        Returns:
            An integer array with one row for each architecture.

        Raises:
            InputError: If one cannot be read, or has a value that the space does not offer.

        Example:
            >>> space = archsift.ChoiceSpace({"depth": [2, 4], "act": ["relu", "gelu"]})
            >>> space.configs(space.parse(["depth=4|act=gelu"]))
            [{'depth': 4, 'act': 'gelu'}]
        """
        if isinstance(archs, str | Mapping):
            raise InputError(f"Expected a list of architectures, not one: write [{quoted(archs)}].")
        listed = list(archs)
        try:
            return self._read(listed)
        except ArchError as error:
            message = f"Cannot read the architecture {quoted(listed[error.index])}: {error}"
            raise ArchError(message, error.index) from None

    def key(self, arch: Arch) -> str:
        """Name an architecture by one text, however it is spelled.

        Args:
            arch: A config, or any spelling of a text form.

        Returns:
            The text form that all equivalent spellings share.

        Raises:
            InputError: If it cannot be read, or has a value that the space does not offer.

        Example:
            >>> space = archsift.ChoiceSpace({"depth": [2, 4], "lr": [0.1, 0.01]})
            >>> space.key("lr=1e-2|depth=4")
            'depth=4|lr=0.01'
        """
        return self.format(self.canonical(self.parse([arch])))[0]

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

    # What constraints change. Under any, the sampler answers.

    @final
    def sample(self, n: int, rng: Generator) -> Genes:
        """Draw valid architectures at random, with replacement.

        Args:
            n: How many to draw.
            rng: A NumPy generator, such as `numpy.random.default_rng(0)`.

        Returns:
            Their genes, as an integer array with `n` rows.

        Example:
            import numpy as np

            texts = space.format(space.sample(3, np.random.default_rng(0)))
        """
        return self.sampler.sample(n, rng) if self.sampler else self._sample(n, rng)

    @final
    def is_valid(self, genes: Genes) -> Array:
        return self.sampler.is_valid(genes) if self.sampler else self._is_valid(genes)

    @final
    def step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        step = self.sampler.step if self.sampler else self._step
        return step(genes, rng, columns)

    @final
    def list_all(self, limit: int) -> Genes | None:
        return self.sampler.list_all(limit) if self.sampler else self._list_all(limit)

    @final
    def nearest(self, genes: Genes) -> Genes:
        return self.sampler.nearest(genes) if self.sampler else self._nearest(genes)

    @final
    def facts(self, genes: Genes) -> dict[str, Array]:
        return self.sampler.facts(genes) if self.sampler else self._facts(genes)

    @property
    def fact_names(self) -> list[str]:
        """The names of its facts, such as `params`."""
        if self.sampler:
            return self.sampler.fact_names
        return list(self.facts(self.canonical(self.sample(1, np.random.default_rng(0)))))

    def confirmed(self, genes: Genes) -> Array:
        """Which valid architectures may really be trained. It computes facts, so ask for few."""
        if not self.slow_sources:
            return np.ones(len(genes), bool)
        canonical = self.canonical(genes)
        return (
            self.sampler.confirmed(canonical) if self.sampler else is_built(self.facts(canonical))
        )

    # Adding constraints, facts and signals.

    def with_rules(self, rules: Sequence[str]) -> Self:
        """Keep only the architectures that meet some rules on their choices.

        Args:
            rules: Conditions such as `"d % layers.heads == 0"`. They are stored with the space,
                and all that draws from it obeys them.

        Returns:
            A copy of the space, with these rules beside any that it has.

        Raises:
            InputError: If a rule cannot be read, names a fact, or is met by nothing.

        Example:
            space = archsift.ChoiceSpace({"d": [30, 32, 48], "heads": [2, 3, 4]})
            space = space.with_rules(["d % heads == 0"])
        """
        return checked(self.with_unchecked_rules(rules))

    def with_unchecked_rules(self, texts: Sequence[str]) -> Self:
        """Like `with_rules`, but whether anything meets them is not yet asked."""
        listed = list(texts) if isinstance(texts, list | tuple) else [texts]
        choices = self.choice_names
        try:
            added = [Constraint.from_rule(text, choices) for text in listed]
        except NotKnown as error:
            raise InputError(
                f"{error} A space's own rules name only its choices: give a rule on facts as a "
                "limit."
            ) from None
        rules = tuple(dict.fromkeys([*self.rules, *added]))
        if not rules:
            return self
        if len(rules) > MAX_RULES:
            raise InputError(f"A space has {MAX_RULES} rules at most, not {len(rules):,}.")
        check_constraints(rules, self.without_rules)
        ruled = self.with_sampler(ConstraintSampler(self.without_rules, rules))
        ruled.rules = rules
        return ruled

    @property
    def without_rules(self) -> Self:
        """The space as it was before `with_rules`. One that is under limits too stays as it is."""
        if self.rules and self.sampler and self.sampler.constraints == self.rules:
            return self.sampler.whole
        return self

    def under(self, constraints: Iterable[Constraint]) -> Self:
        """The space under its rules and those of the constraints that need no training.

        Those on facts get a sampler around that of the others, so that no fact is computed for
        what a rule on choices or a predicate rejects.
        """
        added = [constraint for constraint in constraints if constraint not in self.rules]
        space = self
        if from_choices := [c for c in added if c.stage is Stage.CHOICES]:
            # The space's rules join these, so that all are repaired together.
            together = [*self.rules, *from_choices]
            space = space.with_sampler(ConstraintSampler(self.without_rules, together))
        if from_facts := [c for c in added if c.stage is Stage.FACTS]:
            space = space.with_sampler(ConstraintSampler(space, from_facts))
        return space

    def with_sampler(self, sampler: ConstraintSampler[Self]) -> Self:
        """A copy of the space that `sampler` answers for."""
        constrained = copy.copy(self)
        constrained.sampler = sampler
        return constrained

    def with_facts(self, facts: Callable[[Any], Mapping[str, Any]], *, batch: bool = False) -> Self:
        """Add facts that are known without training, such as a parameter count.

        The predictor learns from facts, and a limit on one is checked before training.

        Args:
            facts: Takes a config, and returns a dict of finite numbers with the same names each
                time. It may be slow.
            batch: If true, `facts` takes the canonical genes of many architectures instead, and
                returns a dict of arrays. It is then called for every candidate.

        Returns:
            A copy of the space that has these facts too.

        Example:
            >>> space = archsift.ChoiceSpace({"depth": [2, 4], "width": [16, 32]})
            >>> space = space.with_facts(lambda c: {"params": c["depth"] * c["width"] ** 2})
            >>> space.fact_names
            ['params']
        """
        extended = copy.copy(self)
        source = facts if batch else PerArchFacts(facts, self.configs)
        extended.fact_sources = (*self.fact_sources, source)
        if self.sampler:
            extended.sampler = copy.copy(self.sampler)
            extended.sampler.whole = self.sampler.whole.with_facts(source, batch=True)
        return extended

    def with_signals(
        self, signals: Callable[[Any], Mapping[str, Any]], *, batch: bool = False
    ) -> Self:
        """Add numbers that may go with the score, such as training-free proxies.

        Higher is taken to be better, until results show what each is worth. Unlike facts, signals
        guide the very first trials, may be unknown, and cannot be limited.

        Args:
            signals: Takes a config, and returns a dict of numbers. One that is left out, None, NaN
                or infinite is unknown. It may be slow: it is called for short lists only, and
                once for each architecture.
            batch: If true, `signals` takes the canonical genes of many architectures instead, and
                returns a dict of arrays. It is then called for every candidate.

        Returns:
            A copy of the space that has these signals too.

        Raises:
            InputError: If `signals` is not a function.

        Example:
            space = archsift.ChoiceSpace({"depth": [2, 4, 8], "width": [16, 32, 64]})
            space = space.with_signals(lambda c: {"capacity": c["depth"] * c["width"]})
        """
        if not callable(signals):
            raise InputError(f"signals must be a function of a config, not {quoted(signals)}.")
        extended = copy.copy(self)
        source = signals if batch else PerArchSignals(signals, self.configs)
        extended.signal_sources = (*self.signal_sources, source)
        if self.sampler:
            extended.sampler = copy.copy(self.sampler)
            extended.sampler.whole = self.sampler.whole.with_signals(source, batch=True)
        return extended

    def with_model(
        self, build: Callable[[Config], Any], example_input: Any, *, proxies: bool = False
    ) -> Self:
        """Add the facts `params` and `flops` of your PyTorch model.

        A config whose model fails to build, or to run on the example, is never trained.

        Args:
            build: Takes a config and returns a `torch.nn.Module`.
            example_input: What the model is called with: a tensor, a tuple of arguments or a dict
                of keyword arguments, or a function of the config that gives one of those. `flops`
                are for one forward pass on it, with a multiply-add counted as two.
            proxies: If true, the training-free proxies `naswot` and `logsynflow` become signals,
                as with `with_signals`. They take a forward pass on 31 inputs and a backward pass
                on the example, on the CPU. One that does not suit the model is left out, with a
                warning.

        Returns:
            A copy of the space that has these facts and signals too.

        Raises:
            InputError: If `build` is not a function, or `proxies` is not a boolean.

        Example:
            import torch

            space = archsift.ChoiceSpace({"width": [16, 32]})
            space = space.with_model(lambda c: torch.nn.Linear(8, c["width"]), torch.zeros(1, 8))
        """
        import_extra("torch", "torch", "Counting a model")
        from archsift.spaces.facts.proxies import ModelProxies
        from archsift.spaces.facts.torch_counts import ModelCounter

        if not callable(build):
            raise InputError(f"build must be a function of a config, not {quoted(build)}.")
        if not isinstance(proxies, bool):
            raise InputError(f"proxies must be True or False, not {quoted(proxies)}.")
        source = PerArchFacts(ModelCounter(build, example_input), self.configs, ("params", "flops"))
        counted = self.with_facts(source, batch=True)
        return counted.with_signals(ModelProxies(build, example_input)) if proxies else counted


def check_space(space: object) -> None:
    """Refuse an argument that is no space."""
    if not isinstance(space, Space):
        raise InputError(f"Expected a space, such as load_space(...), not {quoted(space)}.")


def checked[Kind: "Space"](space: Kind) -> Kind:
    """Raises now, before any training, if nothing meets the space's constraints."""
    space.sample(1, np.random.default_rng(0))
    return space


def under_limits_on_choices(
    space: Space, texts: Sequence[str], predicates: Sequence[Predicate]
) -> Space:
    """`space` under those limits that need no facts. It is safe to ask for its facts."""
    constraints = on_choices(texts, predicates, space.choice_names)
    if space.all_fact_sources:
        check_constraints(constraints, space.without_rules)
    return space.under(constraints)


def is_number(value: object) -> bool:
    """Booleans and NaN do not count."""
    # The first test is only for speed: asking an abstract class takes ten times as long.
    is_real = type(value) in (int, float) or (
        isinstance(value, numbers.Real) and not isinstance(value, bool)
    )
    return is_real and bool(value == value)
