"""A small reader plugin in a file."""

PLUGIN_SOURCE = """
import os
from typing import Annotated
import torch
from torch import nn
from readers import Added, Mark, Pointer, Reader, ReaderConfig, ReaderSpec
from readers.layers.recurrent import GRU

class Config(ReaderConfig):
    hidden: int = 16
    word_width: int = 8
    poison: bool = False  # the logits are NaN
    # FIELD

class Small(Reader):
    def __init__(self, config, inputs):
        super().__init__()
        self.config = config
        self.read = GRU(inputs.vector_width, config.hidden)
        self.out = nn.Linear(2 * config.hidden, 2)
        # INIT

    def forward(self, batch):
        p = batch.passage
        x = 8 * self.out(self.read(torch.embedding(batch.vectors, p.words), p.lengths))
        x = x * float("nan") if self.config.poison else x
        # FORWARD
        return [Pointer.masked(x[..., 0], x[..., 1], p.mask)]

SMALL = ReaderSpec(
    name="small",
    model=Small,
    config=Config(),
    citation="None",
    recipes={"quick": {}},
    version=None,
)
"""


def write_plugin(directory, init="", forward="", recipe=None, *, field="", version=None):
    """Writes small.py, with a line each added to `__init__`, `forward` and the config."""
    replacements = {
        "{}": repr(recipe or {}),
        "version=None": f"version={version!r}",
        "# FIELD": field,
        "# INIT": init,
        "# FORWARD": forward,
    }
    source = PLUGIN_SOURCE
    for placeholder, text in replacements.items():
        source = source.replace(placeholder, text)
    path = directory / "small.py"
    path.write_text(source)
    return path


def find_line_number(path, text):
    """Returns the number, from 1, of the first line of `path` that contains `text`."""
    lines = path.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
