"""A vocabulary: all that decides ids, its file and folder, and other tokenizers' files."""
