"""Reading-comprehension readers, and the API that a plugin imports. docs/api.md describes it."""

from readers.batch import Batch, Inputs, Text
from readers.interface import (
    Added,
    Mark,
    Pinned,
    Pointer,
    Published,
    Range,
    Reader,
    ReaderConfig,
    ReaderSpec,
)

__all__ = [
    "Added",
    "Batch",
    "Inputs",
    "Mark",
    "Pinned",
    "Pointer",
    "Published",
    "Range",
    "Reader",
    "ReaderConfig",
    "ReaderSpec",
    "Text",
]
