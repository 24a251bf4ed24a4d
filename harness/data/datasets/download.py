"""Resumable downloads, verified by checksum before they are used."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
lazy import requests

from harness.errors import UserError
from harness.utils.progress import create_progress_bar

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 10
_READ_TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 2**16


@dataclass(frozen=True)
class RemoteFile:
    """A URL, and the expected size and checksum of its content."""

    url: str
    size_bytes: int
    sha256: str

    @property
    def name(self) -> str:
        """The last component of the URL."""
        return self.url.rpartition("/")[2]


def download_file(remote: RemoteFile, output_directory: Path) -> Path:
    """Returns the path of `remote` in `output_directory`, and downloads it if it is missing.

    Raises `requests.RequestException` if the transfer fails. The next call resumes it.
    """
    target = output_directory / remote.name
    partial_path = output_directory / f"{remote.name}.part"
    output_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if target.exists():
            return target
        partial_path.touch()
        if partial_path.stat().st_size < remote.size_bytes:
            _resume_download(remote, partial_path)
        with partial_path.open("rb") as stream:
            actual_sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        if actual_sha256 != remote.sha256:
            partial_path.unlink()
            raise UserError(f"{remote.url} has the wrong SHA-256, so it was deleted; try again")
        partial_path.replace(target)
    return target


def _resume_download(remote: RemoteFile, partial_path: Path) -> None:
    offset = partial_path.stat().st_size
    headers = {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"} if offset else {}
    timeout = _CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS
    with requests.get(remote.url, headers=headers, stream=True, timeout=timeout) as response:
        response.raise_for_status()
        logger.info("Downloading %s (%s MB)", remote.url, f"{remote.size_bytes / 1e6:,.0f}")
        is_resumed = response.status_code == requests.codes.partial_content
        mode = "ab" if is_resumed else "wb"
        with partial_path.open(mode) as file, create_progress_bar() as progress:
            task = progress.add_task(remote.name, total=remote.size_bytes)
            for block in response.iter_content(_BLOCK_BYTES):
                file.write(block)
                progress.update(task, completed=file.tell())
                if file.tell() > remote.size_bytes:
                    break
