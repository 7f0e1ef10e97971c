"""The user's Python function, in this process or in one of its own."""
