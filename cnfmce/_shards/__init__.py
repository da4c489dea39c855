"""Encoding a corpus into the files of ids that training frameworks read."""
