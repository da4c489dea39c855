"""Finding the files of a corpus, and how each is to be read."""
