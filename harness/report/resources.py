"""Loads the TOML files in this package."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def load_resource(file_name: str) -> dict[str, Any]:
    """Returns the parsed contents of `file_name`, such as `datasets.toml`."""
    return tomllib.loads(files("harness.report").joinpath(file_name).read_text("utf-8"))
