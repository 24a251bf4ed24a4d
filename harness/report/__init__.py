"""Presents results: sections turn an analysis into blocks, and renderers turn blocks into text."""
