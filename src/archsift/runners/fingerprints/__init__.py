"""Digests of a training's code and files, so that a change of task is noticed."""
