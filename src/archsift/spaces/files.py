"""Spaces from names and from plain data."""

from typing import Any

from archsift.errors import check_option
from archsift.spaces.base import Space
from archsift.spaces.nasbench import nasbench101
from archsift.spaces.node_cell import NodeCellSpace

BUILT_IN = {"nasbench101": nasbench101}


def load_space(name: str) -> Space:
    check_option("space", name, BUILT_IN)
    return BUILT_IN[name]()


def space_from_description(description: dict[str, Any]) -> Space:
    return NodeCellSpace(**description["node_cell"])
