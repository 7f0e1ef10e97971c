"""From an architecture's text to a network."""

import re
from collections.abc import Mapping

from torch import nn

from archsift.errors import InputError, check_count, quoted
from archsift.nets.families import FAMILIES, family_of
from archsift.nets.operations import (
    ZERO_NAMES,
    Operation,
)
from archsift.spaces import (
    ChainSpace,
    Config,
    EdgeCellSpace,
    Genes,
    NodeCellSpace,
    Space,
)
from archsift.spaces.flat import fields_of, flatten
from archsift.spaces.nasbench import nasbench101
from archsift.spaces.node_cell_text import MAX_NODES


def build(
    arch: str,
    *,
    classes: int = 10,
    channels: int = 3,
    width: int | None = None,
    depth: int | None = None,
    stages: int = 3,
    ops: Mapping[str, Operation] | None = None,
    space: Space | None = None,
) -> nn.Module:
    """The image classifier of a node cell, an edge cell or a chain.

    The first stage is `width` channels wide and has `depth` cells; each later one halves the image
    and doubles the width. By default the sizes are the benchmarks'. `ops` maps your own names to
    functions from a number of channels to a layer. Without `space`, the text tells the kind.
    """
    space, arch = network_part(space, arch) if space else (_space_of(arch), arch)
    family = family_of(space, ops)
    width = check_count("width", family.width if width is None else width)
    depth = check_count("depth", family.depth if depth is None else depth)
    stages = check_count("stages", stages, 1, 10)
    sizes = {
        "depth": depth,
        "channels": check_count("channels", channels),
        "classes": check_count("classes", classes),
    }
    genes = space.canonical(space.parse([arch]))
    if not space.is_valid(genes)[0]:
        raise InputError(f"{arch} has no path from input to output, so it cannot be built.")
    plan = family.plan(space.configs(genes)[0], width, stages, **sizes)
    # The plan is kept for export: its arguments are plain, so it can be written out as code.
    network = plan()
    vars(network).update(plan=plan, arch=arch)
    return network


def network_part(space: Space, arch: str) -> tuple[Space, str]:
    """The one cell or chain of a space, and its text within `arch`."""
    found = [
        (part, part.format(own)[0])
        for _, part, own in space.split(space.parse([arch]))
        if part.kind in FAMILIES
    ]
    if len(found) != 1:
        raise InputError(f"A network is built from one cell or chain; this space has {len(found)}.")
    return found[0]


def chosen_settings(space: Space, genes: Genes) -> list[Config]:
    """For each architecture, the active choices of all its parts, by their own names."""
    names = {name: field.path[-1] for name, field in fields_of(space).items() if field.choice}
    return [
        {names[name]: value for name, value in row.items() if name in names}
        for row in flatten(space, genes)
    ]


def _space_of(arch: str) -> NodeCellSpace | EdgeCellSpace | ChainSpace:
    if not isinstance(arch, str) or re.search("[=;]", arch):
        raise InputError(
            f"Expected the text of one cell or chain, not {quoted(arch)}. "
            "In a space of several parts, pass {part} to your script, or give space=."
        )
    names = list(dict.fromkeys(re.findall(r"(?:^|\|)\s*([^\s|~+]+)", arch)))
    if "~" not in arch:
        return ChainSpace(names, arch.count("|") + 1)
    if arch.lstrip().startswith("|"):
        zero = next((name for name in names if name in ZERO_NAMES), "none")
        return EdgeCellSpace(dict.fromkeys([zero, *names, "skip"]), arch.count("+") + 2, zero)
    # NAS-Bench-101's operations come first, since their order settles the order of the nodes.
    official = nasbench101()
    own = [name for name in names if name not in (*official.aliases, "input", "output")]
    all_ops = dict.fromkeys([*official.ops, *own])
    written = NodeCellSpace(all_ops, min(arch.count("|") + 2, MAX_NODES), aliases=official.aliases)
    live = len(written.configs(written.parse([arch]))[0]["ops"])
    return NodeCellSpace(all_ops, max(live, 7), aliases=official.aliases)
