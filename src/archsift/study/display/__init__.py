"""A study as people see it: its trials as rows, its progress bar, its summary and its frame."""
