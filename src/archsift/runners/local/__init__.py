"""Trainings as processes on this machine, which outlive the search that started them."""
