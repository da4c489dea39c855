"""Counting the candidates, in rounds."""
