"""Runs unmodified JAX models in FP8."""
