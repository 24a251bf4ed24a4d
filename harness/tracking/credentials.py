"""Removes credentials from text before it is printed or stored."""

import re

# `user:password`, where an unescaped password may contain "/" or "@", or else a token.
_URI_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]*)@")
# Database drivers also take a password from the query, and proxies a token.
_QUERY_SECRET = re.compile(
    r"([?&;][\w-]*(?:password|passwd|pwd|token|secret|odbc_connect)=)[^\s&'\"]+", re.IGNORECASE
)


def redact_credentials(text: str, uri: str = "") -> str:
    """Returns `text` with the user information and secret parameters of each URI as `***`.

    The user information of `uri` is also found if it is malformed, as with a missing scheme.
    """
    user_info = uri.split("://", 1)[-1].rpartition("@")[0]
    if ":" in user_info and not uri.startswith("sqlite:"):
        text = text.replace(f"{user_info}@", "***@")
    return _QUERY_SECRET.sub(r"\1***", _URI_USER_INFO.sub("***@", text))


def redact_exception(error: BaseException) -> None:
    """Redacts the messages of `error` and of the exceptions that are chained to it, in place."""
    pending_errors = [error]
    visited_ids = set()
    while pending_errors:
        current = pending_errors.pop()
        if id(current) in visited_ids:
            continue
        visited_ids.add(id(current))
        current.args = tuple(
            redact_credentials(argument) if isinstance(argument, str) else argument
            for argument in current.args
        )
        pending_errors += filter(None, (current.__cause__, current.__context__))
