"""Spaces of operations: chains, and cells with an operation on each edge or node."""
