"""Hugging Face checkpoints, as far as no framework is involved."""
