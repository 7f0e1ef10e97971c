"""Spaces of named choices, which may be grouped, repeated and conditional.

`parameters` has the kinds of choice, and `schema` reads a declaration into a tree. `layout` gives
each path of it one field, which holds the genes of all its blocks. The rest work field by field.
"""
