"""Sizes that a Hugging Face config can describe, so that `from_pretrained` loads the result.

Which keys give a size is found by building the model from changed configs, with no weights.
"""

import collections
import contextlib
import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from archsift.errors import InputError
from archsift.shrinking.sizes import Choice, Removable, choice_of
from archsift.shrinking.structure import Structure, role
from archsift.shrinking.surgery import Block, Part, Skipped, assign, cut


def check_pretrained(model: nn.Module) -> None:
    if not hasattr(model, "save_pretrained") or not hasattr(model, "config"):
        raise InputError(
            f"uniform is for a Hugging Face model itself, not a {type(model).__name__}. Pass that "
            "model, or leave uniform out and load the result with archsift.load_shrunk."
        )


class Uniform:
    """Leaves, in `structure`, the parts and blocks that no config can describe."""

    def __init__(self, model: nn.Module, structure: Structure) -> None:
        self._model: Any = model
        self._keys: dict[Part, dict[str, int]] = {}
        """For a part, the config's keys with their values at full size."""
        self.choices: list[Choice] = []
        roles = collections.defaultdict(list)
        for part in structure.parts:
            roles[role(part.name), part.units].append(part)
        for (name, _), group in roles.items():
            if choice := self._described(choice_of(group, name.replace("*.", ""))):
                self.choices.append(choice)
            else:
                structure.leave(group, "the model's config cannot describe it at another size")
        lists = {b.name.rpartition(".")[0] for b in itertools.chain(*structure.blocks)}
        depth = getattr(model.config, "num_hidden_layers", None)
        self._list = lists.pop() if len(lists) == 1 else None
        if self._list is None or len(list(model.get_submodule(self._list).children())) != depth:
            structure.blocks = []
        self.choices += [choice_of([block]) for block in itertools.chain(*structure.blocks)]

    def make_plain(self, model: Any, kept: Mapping[Removable, int]) -> None:
        """Give a cut model its config, and close the gaps that its dropped blocks left."""
        for part, keys in self._keys.items():
            model.config.update(_scaled(keys, part, kept[part]))
        if not any(isinstance(member, Block) and not count for member, count in kept.items()):
            return
        blocks = model.get_submodule(self._list)
        places = [i for i, block in enumerate(blocks) if not isinstance(block, Skipped)]
        assign(model, str(self._list), nn.ModuleList(blocks[i] for i in places))
        for index, place in enumerate(places):
            for module in blocks[place].modules():
                if hasattr(module, "layer_idx"):
                    module.layer_idx = index
        for key, value in list(vars(model.config).items()):
            if isinstance(value, list) and len(value) == len(blocks) and "layer" in key:
                setattr(model.config, key, [value[i] for i in places])
        model.config.num_hidden_layers = len(places)

    def _described(self, choice: Choice) -> Choice | None:
        parts = [member for member in choice.members if isinstance(member, Part)]
        half = choice.levels[(len(choice.levels) - 1) // 2]
        for keys in self._candidates(parts[0]):
            if self._builds(parts, keys, half):
                self._keys[parts[0]] = keys
                # A config may refuse some numbers of heads.
                is_free = parts[0].kind != "heads"
                levels = [n for n in choice.levels if is_free or self._builds(parts, keys, n)]
                return choice._replace(levels=levels)
        return None

    def _candidates(self, part: Part) -> Iterator[dict[str, int]]:
        settings = vars(self._model.config)
        counts = [
            (k, v) for k, v in settings.items() if type(v) is int and v and not v % part.units
        ]
        yield from (dict([count]) for count in counts)
        yield from map(dict, itertools.combinations(counts, 2))
        # A key that is None may stand for a size that the model works out.
        yield from ({k: part.units} for k, v in settings.items() if v is None and k[0] != "_")

    def _builds(self, parts: list[Part], keys: dict[str, int], kept: int) -> bool:
        wanted = cut(self._model, dict.fromkeys(parts, torch.arange(kept))).state_dict()
        with contextlib.suppress(Exception), torch.device("meta"):
            config = copy.deepcopy(self._model.config)
            config.update(_scaled(keys, parts[0], kept))
            # Through a dict, so that it is checked as a saved one will be.
            built = type(self._model)(type(config).from_dict(config.to_dict())).state_dict()
            return all(built[name].shape == tensor.shape for name, tensor in wanted.items())
        return False


def _scaled(keys: dict[str, int], part: Part, kept: int) -> dict[str, int]:
    return {key: value * kept // part.units for key, value in keys.items()}
