"""Numbers that are known of an architecture without training it."""
