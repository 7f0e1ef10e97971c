"""Carrying a result from one space into another."""
