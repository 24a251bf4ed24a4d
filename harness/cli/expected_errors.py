"""Tells a failure of the environment, which needs one line, from a bug, which needs a traceback."""

import errno
import traceback
from collections.abc import Sequence
from pathlib import Path

# These describe the machine or the file system, whichever code meets them.
_ENVIRONMENT_ERRNOS = {
    errno.EACCES,
    errno.EADDRINUSE,
    errno.EDQUOT,
    errno.EEXIST,
    errno.EFBIG,
    errno.EHOSTUNREACH,
    errno.EIO,
    errno.EISDIR,
    errno.ELOOP,
    errno.EMFILE,
    errno.ENAMETOOLONG,
    errno.ENETUNREACH,
    errno.ENOMEM,
    errno.ENOSPC,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}
# These packages raise a plain OSError for an unreachable server or an unknown model.
_NETWORK_PACKAGES = {"huggingface_hub", "requests", "transformers"}
# A store is unreachable, locked, full or corrupt. They are named, to avoid importing them.
_STORE_ERROR_CLASSES = {
    "mlflow.exceptions.MlflowException",
    "optuna.exceptions.StorageInternalError",
    "sqlalchemy.exc.DatabaseError",
    "sqlite3.DatabaseError",
}
# Subclasses and MLflow error codes that mean that the request itself was wrong.
_REQUEST_ERROR_CLASSES = {"IntegrityError", "ProgrammingError"}
_REQUEST_ERROR_CODE = "INVALID_PARAMETER_VALUE"


def _get_raising_package(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return frames[-1].f_globals.get("__name__", "").partition(".")[0] if frames else ""


def _is_named_in_arguments(file_name: object, arguments: Sequence[str]) -> bool:
    """Returns whether an argument, or the value in `--option=value`, is the path `file_name`."""
    if not isinstance(file_name, str):
        return False
    values = [*arguments, *(argument.partition("=")[2] for argument in arguments)]
    return Path(file_name).absolute() in {Path(value).absolute() for value in values if value}


def _is_store_failure(error: Exception) -> bool:
    class_names = {f"{base.__module__}.{base.__name__}" for base in type(error).__mro__}
    return (
        not class_names.isdisjoint(_STORE_ERROR_CLASSES)
        and type(error).__name__ not in _REQUEST_ERROR_CLASSES
        and getattr(error, "error_code", None) != _REQUEST_ERROR_CODE
    )


def is_environment_error(error: Exception, arguments: Sequence[str]) -> bool:
    """Returns whether the machine, the network or a store caused `error`, and not the code.

    A missing file counts only if it is one of the command line's `arguments`.
    """
    if isinstance(error, FileNotFoundError):
        return _is_named_in_arguments(error.filename, arguments)
    if isinstance(error, OSError):
        return (
            isinstance(error, ConnectionError | TimeoutError)
            or error.errno in _ENVIRONMENT_ERRNOS
            or _get_raising_package(error) in _NETWORK_PACKAGES
        )
    return _is_store_failure(error)
