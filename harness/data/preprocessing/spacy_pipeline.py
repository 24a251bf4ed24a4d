"""Loads spaCy pipelines. They are not Python dependencies, and are downloaded into the cache."""

import importlib.util
import logging
import re
import shutil
import subprocess
import sys
import textwrap
from functools import cache, partial
from pathlib import Path
from typing import Any

lazy import spacy
lazy from thinc.api import Model, NumpyOps

from harness.errors import UserError
from harness.utils.cache import get_or_build_cache_entry

logger = logging.getLogger(__name__)

_BLANK_PIPELINE_NAME = re.compile(r"blank:[a-z]{2,3}")
_PACKAGE_NAME = re.compile(r"[a-z]{2,3}_(core|dep|ent|sent)_[a-z0-9]+_[a-z]+")
_PIPELINE_VERSION = "3.8"
_PIPELINE_SUBDIRECTORY = "pipeline"
_CONDA_CLIENTS = "micromamba", "mamba", "conda"
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_REASON_LINE_COUNT = 4
_MAX_REASON_CHARS = 400


def _build_download_commands(name: str, target: Path) -> dict[str, list[str]]:
    """Returns the commands to try, by tool: the first installed conda client's, then spaCy's."""
    commands = {}
    for client in _CONDA_CLIENTS:
        if executable := shutil.which(client):
            create_command = [executable, "create", "-y", "-q", "-p", str(target)]
            options = ["--override-channels", "-c", "conda-forge", "--no-deps"]
            package = f"spacy-model-{name}={_PIPELINE_VERSION}"
            commands[client] = [*create_command, *options, package]
            break
    spacy_command = [sys.executable, "-m", "spacy", "download", name]
    commands["spaCy"] = [*spacy_command, "--no-deps", "--target", str(target)]
    return commands


def _summarize_failure(result: subprocess.CompletedProcess[str]) -> str:
    """Returns the end of a failed command's output, where each tool gives its reason."""
    output = _ANSI_ESCAPE.sub("", f"{result.stdout}\n{result.stderr}")
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    line_count = 1 if "Traceback" in output else _REASON_LINE_COUNT
    reason = textwrap.shorten(" ".join(lines[-line_count:]), _MAX_REASON_CHARS)
    return reason or f"exit status {result.returncode}"


def _download_pipeline(name: str, output_directory: Path) -> None:
    logger.info("Downloading spaCy's %s (cached for later runs)", name)
    target = output_directory / "download"
    reasons = []
    for tool, command in _build_download_commands(name, target).items():
        shutil.rmtree(target, ignore_errors=True)
        result = subprocess.run(command, capture_output=True, errors="replace", check=False)
        if result.returncode != 0:
            reasons.append(f"{tool}: {_summarize_failure(result)}")
        elif config_path := next(target.rglob(f"{name}-*/config.cfg"), None):
            config_path.parent.rename(output_directory / _PIPELINE_SUBDIRECTORY)
            shutil.rmtree(target)
            return
        else:
            reasons.append(f"{tool}: the package has no config.cfg")
    language, _, _ = name.partition("_")
    raise UserError(
        f"cannot download spaCy's {name} ({'; '.join(reasons)}). Remove that cause, or unpack the "
        "pipeline from https://spacy.io/models and give --set pipeline=DIRECTORY; "
        f"pipeline=blank:{language} needs no download, but has no tags or vectors"
    )


def resolve_pipeline(name: str) -> str:
    """Returns the argument for `spacy.load`, and downloads the pipeline if necessary.

    `name` is a package name, a pipeline's directory, or `blank:LANGUAGE`.
    """
    if _BLANK_PIPELINE_NAME.fullmatch(name) or (Path(name) / "config.cfg").is_file():
        return name
    if not _PACKAGE_NAME.fullmatch(name):
        raise UserError(
            f"{name!r} is not a spaCy pipeline: give a name such as de_core_news_md, "
            "a pipeline's directory, or blank:LANGUAGE"
        )
    if importlib.util.find_spec(name):
        return name
    entry_name = f"pipelines/{name}-{_PIPELINE_VERSION}"
    directory = get_or_build_cache_entry(entry_name, partial(_download_pipeline, name))
    return str(directory / _PIPELINE_SUBDIRECTORY)


def find_pipeline_directory(name: str) -> Path | None:
    """Returns the directory that has the `config.cfg` of `name`, which may be downloaded first.

    It is None for a blank pipeline, and for an invalid `name`, which loading it reports.
    """
    if (Path(name) / "config.cfg").is_file():
        return Path(name)
    if not _PACKAGE_NAME.fullmatch(name):
        return None
    package = importlib.util.find_spec(name)
    if package is None:
        return Path(resolve_pipeline(name))
    config_paths = Path(str(package.origin)).parent.glob(f"{name}-*/config.cfg")
    return next((path.parent for path in config_paths), None)


@cache
def load_pipeline(name: str) -> Any:
    """Returns the spaCy `Language` for `name`, without its parser and sentence segmenter."""
    try:
        pipeline = spacy.load(resolve_pipeline(name), exclude=["parser", "senter"])
    except (ImportError, OSError) as error:
        raise UserError(f"cannot load spaCy's {name}: {str(error).splitlines()[0]}") from error
    numpy_ops = NumpyOps(use_blis=False)  # NumPy's BLAS is faster than BLIS
    for _, component in pipeline.pipeline:
        model = getattr(component, "model", None)
        if isinstance(model, Model):
            for layer in model.walk():
                layer.ops = numpy_ops
    return pipeline
