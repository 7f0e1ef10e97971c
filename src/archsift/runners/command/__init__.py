"""The user's command, filled in for each trial."""
