"""A study as a Python user sees it: its progress, its summary and its data frame."""
