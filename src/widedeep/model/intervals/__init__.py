"""`lower` and `upper` for `decision.coverage`: how they are computed, and how they are fitted."""
