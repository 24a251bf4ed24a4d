"""Errors in the user's input, each with a one-line message."""

from collections.abc import Iterable
from difflib import get_close_matches

lazy from pydantic import ValidationError


class UserError(Exception):
    """Invalid input. The CLI prints the message without a traceback, and exits with status 2."""


def create_unknown_name_error(category: str, name: str, valid_names: Iterable[str]) -> UserError:
    """Returns the error for an unknown `name`, which suggests the closest of `valid_names`.

    `category` says what the name refers to, such as "reader".
    """
    closest_names = get_close_matches(name.lower(), list(valid_names), n=1, cutoff=0)
    hint = f"; did you mean {closest_names[0]!r}?" if closest_names else ""
    return UserError(f"unknown {category} {name!r}{hint}")


def convert_validation_error(location: object, error: ValidationError) -> UserError:
    """Returns the first failure in `error`, prefixed with `location` and the field's path."""
    failure = error.errors()[0]
    field_path = ".".join(str(part) for part in failure["loc"])
    message = failure["msg"].removeprefix("Value error, ")
    return UserError(": ".join(part for part in (str(location), field_path, message) if part))
