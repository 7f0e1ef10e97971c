"""The guided search behind Optuna's sampler interface."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from archsift.errors import InputError, SpaceExhausted, located, quoted
from archsift.optuna.constraints import ConstraintsFunc, record_constraints
from archsift.optuna.curves import PrunerWithSteps, StepScale, scale_of
from archsift.optuna.history import history_of
from archsift.optuna.parameters import Parameters
from archsift.optuna.ranges import (
    Numeric,
    certain_repeat,
    dependent_names,
    position_of,
    tried_with,
    value_at,
)
from archsift.optuna.scheduling import Scheduling
from archsift.optuna.structure import ARCH, Structure, given_arch
from archsift.search import History
from archsift.search.bayesian import GuidedSearch
from archsift.spaces import ChoiceSpace, Config, Genes, ProductSpace, Space
from archsift.spaces.base import check_space
from archsift.spaces.choices.parameters import MAX_STEPS
from archsift.spaces.choices.values import value_key
from archsift.surrogates.predictors import predictor_named

_PARAMETERS = "_parameters"
_POSITION = FloatDistribution(0, 1)
# A space needs one choice. With this one all trials look alike, and only their curves count.
_NO_PARAMETERS: dict[str, BaseDistribution] = {"": _POSITION}
# Each costs a fit of the model. Past this many, little is left to try, and a repeat will do.
_MOST_ATTEMPTS = 8
# Samplers get pickled, and a lock cannot be.
_LOCK = threading.RLock()


class _Proposal(NamedTuple):
    arch: Config | None
    params: dict[str, Any]
    positions: dict[str, float]
    """For each parameter whose range depends on others: where in that range, from 0 to 1."""


_NOTHING = _Proposal(None, {}, {})


class _Span(NamedTuple):
    """The space that the trials so far span."""

    search: GuidedSearch
    parameters: Parameters
    config_of: Callable[[FrozenTrial], Config]

    def place(self, trials: Sequence[FrozenTrial]) -> tuple[Genes, list[FrozenTrial]]:
        """The genes of the trials that have chosen something, and those trials."""
        configs = {trial.number: self.config_of(trial) for trial in trials}
        tried = [trial for trial in trials if configs[trial.number]]
        return self.search.space.parse(configs[trial.number] for trial in tried), tried


class Sampler(optuna.samplers.BaseSampler):
    """Learns the space from the script's `suggest_*` calls, and uses the structure of `space`.

    Pruned and running trials that have intermediate values count by their forecast final values.

    Args:
        space: The architectures that `suggest`, or the calls that match the space, choose from.
            Without it, the calls alone make the space.
        seed: Makes a search with one worker repeatable.
        constraints_func: Takes each complete or pruned trial, and returns a list of numbers.
            The trial is feasible if none is above zero.
        predictor: "gp", "assessor", or a name that was given to `archsift.register_predictor`.

    Raises:
        InputError: If `space` is no space, `constraints_func` is no function, or `predictor` is
            unknown.

    Example:
        import optuna

        study = optuna.create_study(sampler=archsift.optuna.Sampler(seed=0))
        study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=5)
    """

    _scheduling: Scheduling | None = None
    """The latest fit to the trials' intermediate values, which the pruner shares."""
    _predictor = "gp"
    """For a sampler that was pickled without one."""

    def __init__(
        self,
        space: Space | None = None,
        *,
        seed: int | None = None,
        constraints_func: ConstraintsFunc | None = None,
        predictor: str = "gp",
    ) -> None:
        if space is not None:
            check_space(space)
        if constraints_func is not None and not callable(constraints_func):
            raise InputError(
                f"constraints_func must be a function of a trial, not {quoted(constraints_func)}."
            )
        predictor_named(predictor)
        self._predictor = predictor
        self._structure = Structure(space) if space else None
        self._constraints_func = constraints_func
        self._seed = int(np.random.default_rng(seed).integers(2**31))
        self._random = optuna.samplers.RandomSampler(self._seed)
        self._running: dict[tuple[str, int], _Proposal] = {}
        self._search: tuple[dict[str, Any], GuidedSearch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_search": None, "_scheduling": None}

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        trials = all_trials(study)
        dependent = dependent_names(trials)
        return {
            name: distribution
            for name, distribution in self._last_distributions(trials).items()
            if _is_searchable(distribution) and name not in dependent
        }

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return dict(self._proposal(study, trial, search_space).params)

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        proposal = self._proposal(study, trial)
        if self._structure and proposal.arch and self._covers(param_name, param_distribution):
            place = sum(self._covers(*earlier) for earlier in trial.distributions.items())
            with contextlib.suppress(LookupError):
                value = self._structure.value(proposal.arch, param_name, place)
                return _offered(value, param_name, param_distribution)
        if param_name in proposal.positions and isinstance(param_distribution, Numeric):
            alike = (
                other for other in all_trials(study) if self._arch(study, other) == proposal.arch
            )
            tried = tried_with(proposal.params | trial.params, param_name, alike)
            return value_at(proposal.positions[param_name], param_distribution, tried)
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        state: TrialState,
        values: Sequence[float] | None,
    ) -> None:
        with _LOCK:
            self._running.pop((study.study_name, trial.number), None)
        if self._constraints_func and state in (TrialState.COMPLETE, TrialState.PRUNED):
            record_constraints(study, trial, self._constraints_func)

    def _last_distributions(self, trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
        """Of the parameters that are no part of the user's space, in the order first seen."""
        seen: dict[str, BaseDistribution] = {}
        for trial in trials:
            seen |= trial.distributions
        return {name: last for name, last in seen.items() if not self._covers(name, last)}

    def _covers(self, name: str, distribution: BaseDistribution) -> bool:
        return self._structure is not None and self._structure.covers(name, distribution)

    def _proposal(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        distributions: dict[str, BaseDistribution] | None = None,
    ) -> _Proposal:
        """What a running trial is to get. It is chosen at the trial's first call, and kept."""
        with _LOCK:
            if (key := (study.study_name, trial.number)) not in self._running:
                if distributions is None:
                    distributions = self.infer_relative_search_space(study, trial)
                self._running[key] = self._propose(study, trial, distributions)
            return self._running[key]

    def _propose(
        self, study: optuna.Study, trial: FrozenTrial, independent: dict[str, BaseDistribution]
    ) -> _Proposal:
        """`independent` has the parameters whose ranges are known before the script asks."""
        if len(study.directions) > 3:
            raise InputError(f"archsift takes up to 3 objectives, not {len(study.directions)}.")
        others = _others(study, trial)
        distributions, dependent = self._to_search(others, independent)
        if not distributions and not self._structure:
            return _NOTHING
        span = self._span(study, others, distributions, dependent)
        search, parameters = span.search, span.parameters
        genes, tried = span.place(others)
        rng = np.random.default_rng([self._seed, trial.number])
        for _ in range(_MOST_ATTEMPTS):
            history = self._history(study, trial, span, genes, tried)
            try:
                chosen = search.propose(history, rng).genes
            except SpaceExhausted:
                chosen = search.space.sample(1, rng)  # Optuna needs an answer, so now it repeats
            proposal = self._read(search.space.configs(chosen)[0], trial, parameters, dependent)
            alike = (other for other in tried if self._arch(study, other) == proposal.arch)
            twin = certain_repeat(proposal.params, proposal.positions, alike)
            if twin is None:
                break
            # Its result is known, so the search learns that and chooses again.
            genes, tried = np.concatenate([genes, chosen]), [*tried, twin]
        return proposal

    def _to_search(
        self, others: Sequence[FrozenTrial], independent: dict[str, BaseDistribution]
    ) -> tuple[dict[str, BaseDistribution], set[str]]:
        """The parameters to search, and the names of those that are searched by position."""
        seen = self._last_distributions(others)
        dependent = (dependent_names(others) & seen.keys()) - independent.keys()
        # The order matters: a condition is sought among the parameters that come earlier.
        distributions = {
            name: _POSITION if name in dependent else independent[name]
            for name in seen | independent
            if name in dependent or name in independent
        }
        return distributions, dependent

    def _span(
        self,
        study: optuna.Study,
        others: Sequence[FrozenTrial],
        distributions: dict[str, BaseDistribution],
        dependent: set[str],
    ) -> _Span:
        complete = [other for other in others if other.state == TrialState.COMPLETE]
        parameters = Parameters(distributions, [_searched(other, dependent) for other in complete])
        return _Span(
            self._search_over(parameters.choices),
            parameters,
            lambda trial: self._config(study, trial, parameters, dependent),
        )

    def _history(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        span: _Span,
        genes: Genes,
        tried: Sequence[FrozenTrial],
    ) -> History:
        space = span.search.space
        if len(study.directions) > 1 or not any(trial.intermediate_values for trial in tried):
            return history_of(space, genes, tried, study.directions)
        steps = study.pruner.steps if isinstance(study.pruner, PrunerWithSteps) else None
        scale = scale_of(tried, steps)
        self._scheduling = Scheduling(
            study, space, genes, tried, scale, span.config_of, predictor_named(self._predictor)
        )
        is_ours = isinstance(study.pruner, PrunerWithSteps)  # another would not spare an audit
        return self._scheduling.history(is_ours and self._scheduling.is_audit(study, trial))

    def _scheduling_for(
        self, study: optuna.Study, trial: FrozenTrial, scale: StepScale, refresh: bool
    ) -> Scheduling | None:
        """For the pruner: the latest fit, or None while no other trial has a curve.

        With `refresh`, a fit that lacks some of the other trials' reports is made anew.
        """
        latest, others = self._scheduling, _others(study, trial)
        is_ours = (
            latest and latest.study_name == study.study_name and trial.number not in latest.numbers
        )
        if latest and is_ours and (not refresh or latest.is_current(others, scale)):
            return latest
        with _LOCK:
            independent = self.infer_relative_search_space(study, trial)
            distributions, dependent = self._to_search(others, independent)
            if not distributions and not self._structure:
                distributions = _NO_PARAMETERS
            span = self._span(study, others, distributions, dependent)
            genes, tried = span.place(others)
            if not any(other.intermediate_values for other in tried):
                self._scheduling = None
            else:
                space = span.search.space
                self._scheduling = Scheduling(
                    study,
                    space,
                    genes,
                    tried,
                    scale,
                    span.config_of,
                    predictor_named(self._predictor),
                )
            return self._scheduling

    def _read(
        self, config: Config, trial: FrozenTrial, parameters: Parameters, dependent: set[str]
    ) -> _Proposal:
        """The proposal for `trial`, from a config of the search's space."""
        params = parameters.params(config.get(_PARAMETERS, {}))
        positions = {name: params.pop(name) for name in dependent & params.keys()}
        if not self._structure:
            return _Proposal(None, params, positions)
        arch = self._structure.given(trial) or self._structure.from_parts(config)
        return _Proposal(arch, params, positions)

    def _search_over(self, choices: dict[str, Any]) -> GuidedSearch:
        """The search over these choices and the user's space. It is kept until they change."""
        if self._search is None or self._search[0] != choices:
            parts = dict(self._structure.parts) if self._structure else {}
            if choices:
                parts[_PARAMETERS] = ChoiceSpace(choices)
            self._search = choices, GuidedSearch(ProductSpace(parts), self._seed, self._predictor)
        return self._search[1]

    def _config(
        self, study: optuna.Study, trial: FrozenTrial, parameters: Parameters, dependent: set[str]
    ) -> Config:
        """A trial in the search's space. It is empty if the trial has not chosen anything yet."""
        proposal = self._running.get((study.study_name, trial.number), _NOTHING)
        planned = {name: value for name, value in proposal.params.items() if name not in dependent}
        params = planned | proposal.positions | _searched(trial, dependent)
        config = {_PARAMETERS: parameters.config(params)} if parameters.choices else {}
        if not self._structure:
            return config if params or trial.intermediate_values else {}
        arch = self._arch(study, trial)
        return self._structure.to_parts(arch) | config if arch else {}

    def _arch(self, study: optuna.Study, trial: FrozenTrial) -> Config | None:
        if not self._structure:
            return None
        proposal = self._running.get((study.study_name, trial.number), _NOTHING)
        return self._structure.given(trial) or self._structure.spelled(trial) or proposal.arch


def suggest(trial: optuna.Trial) -> str:
    """Choose a whole architecture for a trial, and record it as the user attribute `arch`.

    An `arch` that was enqueued, as a parameter or as a user attribute, is kept.

    Args:
        trial: A trial of a study whose sampler is `Sampler(space)`.

    Returns:
        The architecture, as a text that `space.parse` and `archsift.nets.build` read.

    Raises:
        InputError: If the study has another sampler, or the space lacks an enqueued architecture.

    Example:
        import optuna

        sampler = archsift.optuna.Sampler(archsift.load_space("nasbench201"))
        arch = archsift.optuna.suggest(optuna.create_study(sampler=sampler).ask())
    """
    sampler = trial.study.sampler
    if not isinstance(sampler, Sampler) or not sampler._structure:
        raise InputError("suggest needs a study made with sampler=archsift.optuna.Sampler(space).")
    space, frozen = sampler._structure.space, all_trials(trial.study)[trial.number]
    arch = given_arch(frozen)
    if arch is None:
        arch = sampler._proposal(trial.study, frozen).arch or {}
    with located(f"The {ARCH} of trial {trial.number}"):
        genes = space.parse([arch])
    text = arch if isinstance(arch, str) else space.format(genes)[0]
    trial.set_user_attr(ARCH, text)
    return text


def all_trials(study: optuna.Study) -> list[FrozenTrial]:
    """Under `HyperbandPruner` a sampler gets a subclass of `Study`, which shows one bracket."""
    return optuna.Study.get_trials(study, deepcopy=False)


def _others(study: optuna.Study, trial: FrozenTrial) -> list[FrozenTrial]:
    return [other for other in all_trials(study) if other.number != trial.number]


def _searched(trial: FrozenTrial, dependent: set[str]) -> dict[str, Any]:
    """A trial's parameters as the search sees them, with positions for the dependent ones."""
    params = dict(trial.params)
    for name in dependent & params.keys():
        if isinstance(distribution := trial.distributions[name], Numeric):
            params[name] = position_of(params[name], distribution)
    return params


def _is_searchable(distribution: BaseDistribution) -> bool:
    """A range as wide as that of a seed is left to chance."""
    if distribution.single():
        return False
    if isinstance(distribution, Numeric) and distribution.step:
        return (distribution.high - distribution.low) / distribution.step < MAX_STEPS
    return True


def _offered(value: Any, name: str, distribution: BaseDistribution) -> Any:
    """A value of the space as the script's call offers it. Refuses one that the call lacks."""
    if isinstance(distribution, CategoricalDistribution):
        # The script may offer a list where the space has a tuple.
        value = next((c for c in distribution.choices if value_key(c) == value_key(value)), value)
    with contextlib.suppress(ValueError):
        if distribution._contains(distribution.to_internal_repr(value)):
            return value
    raise InputError(
        f"The space has {name}={value!r}, which {distribution} lacks. Make them agree."
    )
