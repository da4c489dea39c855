"""Judging vocabularies: on text, beside each other, and by what they hold. No Spark."""
