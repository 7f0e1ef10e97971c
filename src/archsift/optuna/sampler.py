"""The guided search behind Optuna's sampler interface."""

import contextlib
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from archsift.errors import InputError, SpaceExhausted
from archsift.optuna.parameters import Parameters
from archsift.optuna.structure import Structure
from archsift.spaces import Array, ChoiceSpace, Genes, ProductSpace, Space
from archsift.strategies import History
from archsift.strategies.guided import GuidedSearch

_PARAMETERS = "_parameters"
# Samplers get pickled, and a lock cannot be.
_LOCK = threading.RLock()


class _Proposal(NamedTuple):
    arch: str | None
    params: dict[str, Any]


class Sampler(optuna.samplers.BaseSampler):
    """Learns the space from the script's `suggest_*` calls, and uses the structure of `space`."""

    def __init__(self, space: Space | None = None, *, seed: int | None = None) -> None:
        self._structure = Structure(space) if space else None
        self._seed = int(np.random.default_rng(seed).integers(2**31))
        self._random = optuna.samplers.RandomSampler(self._seed)
        self._running: dict[tuple[str, int], _Proposal] = {}
        self._search: tuple[dict[str, Any], GuidedSearch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_search": None}

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        seen = {
            k: v for past in study.get_trials(deepcopy=False) for k, v in past.distributions.items()
        }
        return {
            name: own
            for name, own in seen.items()
            if _is_searchable(own) and not self._covers(name, own)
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
        if self._structure and self._covers(param_name, param_distribution):
            place = sum(self._covers(*earlier) for earlier in trial.distributions.items())
            if arch := self._proposal(study, trial).arch:
                with contextlib.suppress(LookupError):
                    return _offered(
                        self._structure.value(arch, param_name, place),
                        param_name,
                        param_distribution,
                    )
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

    def _covers(self, name: str, distribution: BaseDistribution) -> bool:
        return self._structure is not None and self._structure.covers(name, distribution)

    def _proposal(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        distributions: dict[str, BaseDistribution] | None = None,
    ) -> _Proposal:
        with _LOCK:
            if (key := (study.study_name, trial.number)) not in self._running:
                if distributions is None:
                    distributions = self.infer_relative_search_space(study, trial)
                self._running[key] = self._propose(study, trial.number, distributions)
            return self._running[key]

    def _propose(
        self, study: optuna.Study, number: int, distributions: dict[str, BaseDistribution]
    ) -> _Proposal:
        if len(study.directions) > 3:
            raise InputError(f"archsift takes up to 3 objectives, not {len(study.directions)}.")
        if not distributions and not self._structure:
            return _Proposal(None, {})
        trials = [t for t in study.get_trials(deepcopy=False) if t.number != number]
        parameters = Parameters(
            distributions, [t.params for t in trials if t.state == TrialState.COMPLETE]
        )
        search = self._search_over(parameters.choices)
        texts = {t.number: self._text(study, t, parameters) for t in trials}
        trials = [t for t in trials if texts[t.number]]
        history = _history(
            search.space, search.space.parse(texts[t.number] or "" for t in trials), trials, study
        )
        rng = np.random.default_rng([self._seed, number])
        try:
            genes = search.propose(history, rng).genes
        except SpaceExhausted:
            genes = search.space.sample(1, rng)  # Optuna needs an answer, so now it repeats
        given = [
            part
            for part in search.space.format(genes)[0].split(";")
            if not part.startswith(_PARAMETERS)
        ]
        arch = ";".join(given).removeprefix("_given:") or None
        return _Proposal(
            arch, parameters.params(search.space.configs(genes)[0].get(_PARAMETERS, {}))
        )

    def _search_over(self, choices: dict[str, Any]) -> GuidedSearch:
        if self._search is None or self._search[0] != choices:
            given = self._structure and self._structure.space
            parts = (
                dict(given.parts)
                if isinstance(given, ProductSpace)
                else {"_given": given}
                if given
                else {}
            )
            parts |= {_PARAMETERS: ChoiceSpace(choices)} if choices else {}
            self._search = choices, GuidedSearch(ProductSpace(parts), self._seed)
        return self._search[1]

    def _text(self, study: optuna.Study, trial: FrozenTrial, parameters: Parameters) -> str | None:
        """A trial in the search's text form, or None if it has not chosen anything yet."""
        proposal = self._running.get((study.study_name, trial.number), _Proposal(None, {}))
        params = proposal.params | trial.params
        parts = [f"{_PARAMETERS}:{parameters.text(params)}"] if parameters.choices else []
        if not self._structure:
            return parts[0] if params else None
        spelled = self._structure.arch(trial.params, trial.distributions)
        if not (arch := trial.user_attrs.get("arch") or spelled or proposal.arch):
            return None
        return ";".join(
            ["_given:" * (not isinstance(self._structure.space, ProductSpace)) + arch, *parts]
        )


def suggest(trial: optuna.Trial) -> str:
    """The architecture for a trial of a study whose sampler is `Sampler(space)`."""
    sampler = trial.study.sampler
    if not isinstance(sampler, Sampler) or not sampler._structure:
        raise InputError("suggest needs a study made with sampler=archsift.optuna.Sampler(space).")
    trial.relative_params  # noqa: B018  (makes Optuna ask the sampler)
    arch = sampler._running[trial.study.study_name, trial.number].arch
    trial.set_user_attr("arch", arch)
    return str(arch)


def _is_searchable(distribution: BaseDistribution) -> bool:
    """A range as wide as that of a seed is left to chance."""
    low, high, step = (getattr(distribution, name, None) for name in ("low", "high", "step"))
    return not distribution.single() and not (step and (high - low) / step >= 1e12)  # type: ignore[operator]


def _offered(value: Any, name: str, distribution: BaseDistribution) -> Any:
    with contextlib.suppress(ValueError):
        if distribution._contains(distribution.to_internal_repr(value)):
            return value
    raise InputError(
        f"The space has {name}={value!r}, which {distribution} lacks. Make them agree."
    )


def _history(
    space: Space, genes: Genes, trials: Sequence[FrozenTrial], study: optuna.Study
) -> History:
    signs = [1 if way == StudyDirection.MINIMIZE else -1 for way in study.directions]
    losses = np.full((len(trials), len(signs)), np.nan)
    for row, trial in enumerate(trials):
        if trial.state in (TrialState.COMPLETE, TrialState.PRUNED):
            losses[row] = (
                np.multiply(trial.values, signs) if trial.state == TrialState.COMPLETE else np.inf
            )
    constraints = [getattr(trial, "constraints", {}) for trial in trials]
    names = sorted({name for own in constraints for name in own})
    excesses = np.array([[own.get(name) for name in names] for own in constraints], float)
    return History(
        genes,
        _made_finite(losses),
        _made_finite(excesses.reshape(len(trials), len(names))),
        ruled_out=np.zeros(len(trials), bool),
        failed=np.array([trial.state == TrialState.FAIL for trial in trials], bool),
        taken=set(space.keys(genes).tolist()) if len(genes) else set(),
        added=0,
        planned=len(trials) + 1,
    )


def _made_finite(values: Array) -> Array:
    """Infinities, which stand for pruned trials too, move to just beyond their column's numbers."""
    is_finite = np.isfinite(values)
    low, high = (
        np.where(is_finite, values, np.inf).min(0, initial=np.inf),
        np.where(is_finite, values, -np.inf).max(0, initial=-np.inf),
    )
    low, high = (np.nan_to_num(end, posinf=0, neginf=0) for end in (low, high))
    margin = (high - low) / 10 + 1e-9
    return values.clip(low - margin, high + margin)
