"""Chooses each layer's precision under an error budget. Both fronts share it."""
