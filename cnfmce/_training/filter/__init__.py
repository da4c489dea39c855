"""Choosing the final tokens from the raw vocabulary."""
