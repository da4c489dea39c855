"""The first pass, which makes a census of each source, a bag of its words and a sample of it."""
