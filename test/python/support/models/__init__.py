"""Tiny models in the styles that people write, each with the roles that its structure implies."""
