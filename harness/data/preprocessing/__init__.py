"""Alignment, windows, annotation, word vectors and surprisal."""
