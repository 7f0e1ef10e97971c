"""How the budget is spent: which trainings go on, pause or stop."""
