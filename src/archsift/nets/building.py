"""From an architecture's text to a network."""

import re
from collections.abc import Mapping

from torch import nn

from archsift.errors import InputError, check_count, quoted
from archsift.nets.families import family_of
from archsift.nets.operations import ZERO_NAMES, Operation
from archsift.spaces import ChainSpace, Config, EdgeCellSpace, Genes, NodeCellSpace, Space
from archsift.spaces.cells.base import CellOrChain
from archsift.spaces.cells.nasbench import nasbench101
from archsift.spaces.cells.node_codec import MAX_NODES
from archsift.spaces.flat import cells_and_chains, fields_of, flatten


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
    """Build the image classifier of a node cell, an edge cell or a chain.

    The network has `stages` stages. Each after the first halves the image and doubles the width.

    Args:
        arch: The architecture's text form, such as a trial's `arch`.
        classes: The number of classes.
        channels: The channels of an image: 3 for colour, or 1 for grey.
        width: The channels of the first stage. By default, 128 for a node cell and otherwise 16.
        depth: The cells in each stage, or how often each layer of a chain is stacked. By default,
            3 for a node cell, 5 for an edge cell and 1 for a chain.
        stages: The number of stages, from 1 to 10.
        ops: Your own operations. Maps each name to a function that takes a number of channels,
            and returns a layer that keeps the shape of its input.
        space: The space of `arch`, which is needed if it has several parts. Without it, the text
            tells the kind.

    Returns:
        An untrained module, from images of shape (n, channels, height, width) to class scores of
        shape (n, classes).

    Raises:
        InputError: If the architecture cannot be read or built, or an operation is unknown.

    Example:
        model = archsift.nets.build("conv3x3~0|maxpool3x3~1|output~0+2", width=32, depth=1)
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


def network_part(space: Space, arch: str) -> tuple[CellOrChain, str]:
    """The one cell or chain of a space, and its text within `arch`."""
    parts = cells_and_chains(space, space.parse([arch]))
    found = [(part, part.format(genes)[0]) for _, part, genes in parts]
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
    """A space that holds the one architecture, judged by the signs in its text."""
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
    further_ops = [name for name in names if name not in (*official.aliases, "input", "output")]
    all_ops = dict.fromkeys([*official.ops, *further_ops])
    written = NodeCellSpace(all_ops, min(arch.count("|") + 2, MAX_NODES), aliases=official.aliases)
    live = len(written.configs(written.parse([arch]))[0]["ops"])
    return NodeCellSpace(all_ops, max(live, official.max_nodes), aliases=official.aliases)
