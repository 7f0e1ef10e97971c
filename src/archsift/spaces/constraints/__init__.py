"""Rules, limits and predicates: reading them, checking them, and sampling under them."""
