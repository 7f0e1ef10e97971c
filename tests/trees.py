"""Random trees, for the tests of spaces."""

import random

from archsift import ChainSpace, ChoiceSpace, EdgeCellSpace, Options, Range, Repeat

AWKWARD = ["a,b", "-", "[x", 'say "hi"', "it's", "4", 4, None, "", "p|q=r;", [1, [2]], {"k": "]"}]


def random_tree(seed):
    """A space of groups, repeats and cells, with conditions on siblings and on outer levels."""
    rng = random.Random(seed)
    tree = _group(rng, 3, ["top"])
    return ChoiceSpace({"top": [1, 2, 3], **tree, "list": _repeat(rng, 2, ["top"], None)})


def _group(rng, depth, numbers):
    first = f"n{depth}"
    group = {first: [1, 2, 3]}
    for index in range(rng.randint(1, 3)):
        group[f"c{index}"] = _node(rng, depth - 1, [*numbers, first], may_be_absent=True)
    return group


def _node(rng, depth, numbers, may_be_absent):
    parent = rng.choice(numbers)
    when = rng.choice([None, None, {parent: [1, 3]}, f"{parent} > 1"]) if may_be_absent else None
    kind = rng.choice(["choice", "choice", "cell"] + ["group", "repeat", "repeat"] * (depth > 0))
    if kind == "group":
        return _group(rng, depth, numbers)
    if kind == "repeat":
        return _repeat(rng, depth, numbers, when)
    if kind == "cell":
        return rng.choice([ChainSpace(["x", "y"], (1, 2)), EdgeCellSpace(["no", "x"], 3, "no")])
    return rng.choice(
        [
            Options(rng.sample(AWKWARD, 4), when),
            Options([16, 8, 32], when),
            Range(1e-3, 1.0, log=True, when=when),
            Range(0, 40, when=when),
        ]
    )


def _repeat(rng, depth, numbers, when):
    length = rng.choice([2, (1, 3), (0, 2)])
    return Repeat(_node(rng, depth - 1, numbers, may_be_absent=False), length, when=when)
