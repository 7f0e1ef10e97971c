"""From an architecture's text to a network."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np
from torch import nn

from archsift.errors import InputError, check_count, quoted
from archsift.nets import networks
from archsift.nets.operations import (
    ZERO_NAMES,
    Operation,
    conv_bn_relu,
    identity,
    named_operation,
    relu_conv_bn,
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
from archsift.spaces.nasbench import nasbench101, node_widths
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
    is_node_cell, is_chain = isinstance(space, NodeCellSpace), isinstance(space, ChainSpace)
    width = check_count("width", (128 if is_node_cell else 16) if width is None else width)
    depth = check_count(
        "depth", (3 if is_node_cell else 1 if is_chain else 5) if depth is None else depth
    )
    stages = check_count("stages", stages, 1, 10)
    sizes = {
        "depth": depth,
        "channels": check_count("channels", channels),
        "classes": check_count("classes", classes),
    }
    genes = space.canonical(space.parse([arch]))
    if not space.is_valid(genes)[0]:
        raise InputError(f"{arch} has no path from input to output, so it cannot be built.")
    config, layer = space.configs(genes)[0], partial(operation, space, ops=ops)
    if isinstance(space, NodeCellSpace):
        linked = np.array(config["matrix"], bool)
        check_width(width, branches=int(linked[1:, -1].sum()))
        plan = partial(
            networks.node_cell_network,
            ops=[layer(name) for name in config["ops"][1:-1]],
            sources=[np.flatnonzero(column).tolist() for column in linked.T[1:]],
            stage_widths=[
                node_widths(linked[..., None], width << s)[1:, 0].tolist() for s in range(stages)
            ],
            **sizes,
        )
    elif isinstance(space, EdgeCellSpace):
        edges = [(i, j, layer(name)) for i, j, name in config["edges"] if name != space.zero]
        plan = partial(networks.edge_cell_network, edges=edges, width=width, stages=stages, **sizes)
    else:
        layers = [layer(name) for name in config["ops"]]
        plan = partial(networks.chain_network, ops=layers, width=width, stages=stages, **sizes)
    # The plan is kept for export: its arguments are plain, so it can be written out as code.
    network = plan()
    vars(network).update(plan=plan, arch=arch)
    return network


def operation(space: Space, name: str, ops: Mapping[str, Operation] | None) -> Operation:
    if ops and name in ops:
        return ops[name]
    if isinstance(space, EdgeCellSpace):
        return identity if name == space.identity else named_operation(name, relu_conv_bn)
    return named_operation(name, conv_bn_relu)


def check_width(width: int, branches: int) -> None:
    if width < branches:
        raise InputError(
            f"A width of {width} is too narrow for a cell whose output joins {branches} nodes, "
            f"each with a share of it. Use a width of {branches} or more."
        )


def network_part(space: Space, arch: str) -> tuple[NodeCellSpace | EdgeCellSpace | ChainSpace, str]:
    """The one cell or chain of a space, and its text within `arch`."""
    found = [
        (part, part.format(own)[0])
        for _, part, own in space.split(space.parse([arch]))
        if isinstance(part, NodeCellSpace | EdgeCellSpace | ChainSpace)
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
