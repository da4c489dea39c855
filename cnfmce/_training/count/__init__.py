"""Passes that count: candidates, characters, and the documents that hold a token."""
