"""Prints a command's result."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field

from typer import Exit

lazy from harness.report.document import Block
lazy from harness.report.renderers.terminal import print_blocks

FAILURE_STATUS = 1
USAGE_ERROR_STATUS = 2


@dataclass
class CommandResult:
    """What a command fills in: `data` is printed with `--json`, and `blocks` without it."""

    data: object = None
    blocks: list[Block] = field(default_factory=list)
    failed: bool = False


@contextmanager
def command_output(as_json: bool) -> Iterator[CommandResult]:
    """Yields a result, and prints it on exit. Meanwhile standard output goes to standard error.

    The redirection keeps what a library or plugin prints out of the result.
    """
    result = CommandResult()
    with redirect_stdout(sys.stderr):
        try:
            yield result
        except EOFError as error:  # Typer would take it for Ctrl-D, and print only "Aborted!"
            raise RuntimeError(f"a file or stream ended unexpectedly: {error}") from error
    if as_json:
        print(json.dumps(result.data, indent=2))
    else:
        print_blocks(result.blocks)
    if result.failed:
        raise Exit(FAILURE_STATUS)
