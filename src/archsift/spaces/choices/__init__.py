"""Spaces of named choices, with the groups, repeats and parts among them."""
