"""What answers in place of a training: a table, a table of curves, or a test function."""
