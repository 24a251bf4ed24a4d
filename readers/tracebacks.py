"""One-line descriptions of exceptions that a reader's code raised."""

import traceback
from collections.abc import Callable
from pathlib import Path


def format_reader_error(error: BaseException, is_reader_file: Callable[[Path], bool]) -> str:
    """Returns `Type: message (file:line)`, for the innermost frame in one of the reader's files.

    The location is omitted if `is_reader_file` is false for every frame.
    """
    frames = traceback.extract_tb(error.__traceback__)
    locations = [(frame.filename, frame.lineno) for frame in frames]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        locations.append((error.filename, error.lineno))
        message = error.msg
    summary = " ".join(f"{type(error).__name__}: {message}".split())
    for file_name, line_number in reversed(locations):
        if is_reader_file(Path(file_name)):
            return f"{summary} ({file_name}:{line_number})"
    return summary
