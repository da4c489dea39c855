"""Looking at the tokens of one vocabulary, or of two."""
