"""A model that has been looked into and calibrated, and can then be built at any of its sizes."""

import collections
import hashlib
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import nn

from archsift.errors import InputError, check_option
from archsift.shrinking import inputs
from archsift.shrinking.attention import open_attention
from archsift.shrinking.calibration import Calibration
from archsift.shrinking.closeness import distances, outputs_of
from archsift.shrinking.inputs import Batch
from archsift.shrinking.refitting import Refit
from archsift.shrinking.sizes import Removable, Sizes, choice_of, costs_of
from archsift.shrinking.structure import Structure, role
from archsift.shrinking.surgery import Block, Part, cut, twin_of, unshare
from archsift.shrinking.uniform import Uniform
from archsift.spaces import Array, Genes

# Inputs are counted by the numbers that they give at the widest layer. A refit holds so many at a
# time, and so many are used in all, or else as many as the model has parameters.
_MOST_HELD, _MOST_USED = 2**26, 2**29
_log = logging.getLogger(__name__)


class Shrinker:
    """
    Attributes:
        as_given: A twin of the user's model, in evaluation mode.
        original: The same, with its attention opened.
        modes: Whether each of the user's modules was in training mode.
        example: The input for FLOPs and latency.
    """

    def __init__(
        self,
        model: nn.Module,
        batches: Iterable[object],
        example: object,
        uniform: bool,
        keep: list[str],
    ) -> None:
        self.original, self.is_uniform = twin_of(model).eval(), uniform
        self.as_given = twin_of(self.original)
        self.modes = {name: module.training for name, module in model.named_modules()}
        for name in keep:
            check_option("module", name, self.modes)
        open_attention(self.original)
        remaining = inputs.each_batch(batches)
        first = next(remaining)
        self.example = first if example is None else inputs.as_batch(example, "The example")
        for place, batch in {"Batch 0": first, "The example": self.example}.items():
            with inputs.blaming(place), torch.no_grad():
                outputs_of(self.original, batch, must_be_finite=True)
        probe = inputs.cut_short(first, self.original)
        self.structure = Structure(self.original, probe)
        self.structure.keep(keep)
        self._uniform = Uniform(self.original, self.structure) if uniform else None
        if not self.structure.parts and not self.structure.blocks:
            raise InputError(f"This model has nothing that can be removed. {self.what_is_left}")
        most = max(_MOST_USED, sum(p.numel() for p in model.parameters()))
        widening = self.structure.widest / inputs.size_of(probe)
        taken = list(_until(itertools.chain([first], remaining), most / widening))
        self._batches, self._held_out = inputs.split(taken)
        self._groups = math.ceil(sum(map(inputs.size_of, self._batches)) * widening / _MOST_HELD)
        self.sizes = self._sizes({})

    @property
    def what_is_left(self) -> str:
        """In sentences."""
        roles: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for name, reason in self.structure.left.items():
            roles[reason][role(name)] = None
        return " ".join(
            f"Not shrunk, since {why}: {', '.join(names)}." for why, names in roles.items()
        )

    def fingerprint(self) -> str:
        """Of the weights and the inputs."""
        digest = hashlib.sha256()
        weights = list(self.original.state_dict().values())
        for tensor in inputs.tensors_in([weights, self._batches, self._held_out, self.example]):
            digest.update(tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy())
        return digest.hexdigest()[:16]

    def calibrate(self, advance: Callable[[int, int], None]) -> None:
        """After this, `sizes` has errors and models can be built."""
        _log.info("Calibrating on %d batches.", len(self._batches))
        structure = self.structure
        for batch in self._held_out:
            with inputs.blaming("A batch"), torch.no_grad():
                outputs_of(self.original, batch, must_be_finite=True)
        self._calibration = Calibration(self.original, structure, self._batches, advance)
        unranked = [part for part in structure.parts if part not in self._calibration.order]
        if unranked and (self._uniform or len(unranked) == len(structure.parts)):
            part = unranked[0]
            raise InputError(
                f"Too few inputs: {part.name} has {part.units} {part.kind}, and ranking them takes "
                "at least as many tokens, pixels or rows. Give more batches."
            )
        structure.leave(unranked, "there are too few inputs to rank its units")
        errors: dict[Removable, Array] = {p: e.numpy() for p, e in self._calibration.errors.items()}
        blocks = list(itertools.chain(*structure.blocks))
        without = [cut(self.original, {}, [block]) for block in blocks]
        for block, error in zip(
            blocks, distances(without, self.original, self._held_out[:1]), strict=True
        ):
            errors[block] = np.array([np.nan_to_num(error, nan=1e9, posinf=1e9), 0])
        self.sizes = self._sizes(errors)

    def unfitted(self, genes: Genes) -> nn.Module:
        """As large and as quick as the model that `build` gives."""
        counts, dropped = self._plan(genes)
        return cut(self.original, {part: torch.arange(n) for part, n in counts.items()}, dropped)

    def build(self, genes: Genes) -> nn.Module:
        counts, dropped = self._plan(genes)
        units = {part: self._calibration.order[part][:count] for part, count in counts.items()}
        unshare(model := cut(self.original, units, dropped))
        if units or dropped:
            refit = Refit(self.structure, self._calibration, units, dropped)
            numbered = list(enumerate(self._batches))
            for group in range(min(self._groups, len(numbered))):
                refit.run(model, self.original, dict(numbered[group :: self._groups]))
        if self._uniform:
            self._uniform.make_plain(
                model, {m: int(n[0]) for m, n in self.sizes.kept(genes).items()}
            )
        return model

    def closeness(self, model: nn.Module) -> float:
        """On the batches that nothing was fitted to."""
        return math.exp(-distances([model], self.original, self._held_out)[0])

    def _sizes(self, errors: dict[Removable, Array]) -> Sizes:
        structure = self.structure
        if not errors:
            self._costs = costs_of(self.original, structure, self.example)
        members: list[Removable] = [*structure.parts, *itertools.chain(*structure.blocks)]
        choices = self._uniform.choices if self._uniform else [choice_of([m]) for m in members]
        return Sizes(choices, self._costs, errors)

    def _plan(self, genes: Genes) -> tuple[dict[Part, int], list[Block]]:
        """How many units stay of each part that loses some, and the blocks that go."""
        kept = {member: int(counts[0]) for member, counts in self.sizes.kept(genes).items()}
        counts = {m: count for m, count in kept.items() if isinstance(m, Part) and count < m.units}
        return counts, [m for m, count in kept.items() if isinstance(m, Block) and not count]


def _until(batches: Iterator[Batch], room: float) -> Iterator[Batch]:
    """At least two, and no more once they hold so many numbers."""
    for count, batch in enumerate(batches, 1):
        yield batch
        if (room := room - inputs.size_of(batch)) <= 0 and count > 1:
            return
