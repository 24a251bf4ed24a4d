"""SQuAD and TriviaQA, from `$HARNESS_DATA` or their official URLs."""

import json
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

lazy import requests

from harness.data.datasets.dataset import Dataset
from harness.data.datasets.download import RemoteFile, download_file
from harness.data.examples import ExampleSource
from harness.data.fingerprints import hash_file, hash_path_cached
from harness.data.formats.reading_revision import READING_REVISION
from harness.data.formats.registry import get_source_name, open_labeled_source
from harness.data.formats.triviaqa import read_triviaqa_split
from harness.data.formats.triviaqa_evidence import is_triviaqa_root
from harness.errors import UserError
from harness.utils.cache import get_cache_directory, get_or_build_cache_entry
from harness.utils.hashing import hash_json

_IDENTITY_FILE = "identity.json"
_SQUAD_URL = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
SQUAD_1_FILES = (
    RemoteFile(
        url=f"{_SQUAD_URL}/train-v1.1.json",
        size_bytes=30_288_272,
        sha256="3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
    ),
    RemoteFile(
        url=f"{_SQUAD_URL}/dev-v1.1.json",
        size_bytes=4_854_279,
        sha256="95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
    ),
)
SQUAD_2_FILES = (
    RemoteFile(
        url=f"{_SQUAD_URL}/train-v2.0.json",
        size_bytes=42_123_633,
        sha256="68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002",
    ),
    RemoteFile(
        url=f"{_SQUAD_URL}/dev-v2.0.json",
        size_bytes=4_370_528,
        sha256="80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8",
    ),
)
TRIVIAQA_ARCHIVE = RemoteFile(
    url="http://nlp.cs.washington.edu/triviaqa/data/triviaqa-rc.tar.gz",
    size_bytes=2_665_779_500,
    sha256="ef94fac6db0541e5bb5b27020d067a8b13b1c1ffc52717e836832e02aaed87b9",
)


def _get_local_data_directory(subdirectory: str) -> Path | None:
    root = os.environ.get("HARNESS_DATA")
    return Path(root).expanduser() / subdirectory if root else None


def _find_local_file(directory: Path | None, name: str) -> Path | None:
    if directory is None:
        return None
    for path in directory / name, directory / f"{name}.gz":
        if path.exists():
            return path
    return None


def locate_or_download(remotes: Sequence[RemoteFile], subdirectory: str) -> list[Path]:
    """Returns each of `remotes` from `$HARNESS_DATA/subdirectory`, or else downloads it."""
    local_directory = _get_local_data_directory(subdirectory)
    paths = []
    for remote in remotes:
        if local_path := _find_local_file(local_directory, remote.name):
            paths.append(local_path)
            continue
        try:
            paths.append(download_file(remote, get_cache_directory() / "downloads"))
        except requests.RequestException as error:
            file_names = " and ".join(remote.name for remote in remotes)
            destination = local_directory or f"$HARNESS_DATA/{subdirectory}"
            raise UserError(
                f"cannot download {remote.url}: run again with a network, or put {file_names} in "
                f"{destination}/; --dataset sample needs no files"
            ) from error
    return paths


def _open_source_lazily(path: Path) -> ExampleSource:
    """Returns `open_labeled_source(path)`, whose fingerprint is cached to avoid parsing `path`."""

    def write_identity(directory: Path) -> None:
        source = open_labeled_source(path)
        identity = source.fingerprint, source.corpus_revision
        (directory / _IDENTITY_FILE).write_text(json.dumps(identity))

    entry_name = f"fingerprints/{hash_json(hash_file(path), READING_REVISION)}"
    identity_path = get_or_build_cache_entry(entry_name, write_identity) / _IDENTITY_FILE
    fingerprint, corpus_revision = json.loads(identity_path.read_text())
    return ExampleSource(
        name=get_source_name(path),
        fingerprint=fingerprint,
        read=lambda: open_labeled_source(path).read(),
        corpus_revision=corpus_revision,
    )


def open_squad(remotes: Sequence[RemoteFile], name: str) -> Dataset:
    """Returns the data set `name`, whose `remotes` are a training file and a dev file."""
    train, dev = map(_open_source_lazily, locate_or_download(remotes, "squad"))
    notes = [
        f"This copy of {remote.name} is not byte for byte the official file."
        for remote, source in zip(remotes, (train, dev), strict=True)
        if not remote.sha256.startswith(source.fingerprint)
    ]
    return Dataset(name, train, dev, note=" ".join(notes))


def _locate_triviaqa_root() -> Path:
    if directory := _get_local_data_directory("triviaqa"):
        archives = sorted([*directory.glob("*.tar.gz"), *directory.glob("*.tgz")])
        candidates = [directory, directory / "triviaqa-rc", directory / TRIVIAQA_ARCHIVE.name]
        for candidate in candidates + archives:
            if is_triviaqa_root(candidate):
                return candidate
    return locate_or_download([TRIVIAQA_ARCHIVE], "triviaqa")[0]


def open_triviaqa(domain: str, name: str) -> Dataset:
    """Returns the data set `name`, which is TriviaQA's `domain`: "wikipedia" or "web"."""
    root = _locate_triviaqa_root()
    root_hash = hash_path_cached(root)

    def create_source(split: str) -> ExampleSource:
        return ExampleSource(
            name=f"{domain}-{split}",
            fingerprint=hash_json(root_hash, domain, split),
            read=partial(read_triviaqa_split, root, domain, split),
        )

    is_complete = root.is_dir() or root.stat().st_size == TRIVIAQA_ARCHIVE.size_bytes
    return Dataset(
        name=name,
        train=create_source("train"),
        dev=create_source("dev"),
        note="" if is_complete else f"{root.name} is not the whole of TriviaQA.",
        is_streamed=True,
    )
