"""Parsers of the supported file formats."""
