"""Locates a run's artifacts, for a client of the database file or of a server.

An experiment fixes its runs' location when it is created: a path on the database's host, or a
`mlflow-artifacts:` URI that only a server resolves. Either kind of client reads both, but writes
only to its own kind.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from mlflow.entities import FileInfo, Run
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.rest_utils import augmented_raise_for_status, http_request
from mlflow.utils.uri import validate_path_is_safe

from harness.tracking.schema import ARTIFACTS_DIRECTORY
from harness.tracking.server_monitor import ServerMonitor

PROXIED_ROOT_URI = "mlflow-artifacts:/"
SERVER_ARTIFACTS_DIRECTORY = "mlartifacts"  # the default of `mlflow server --artifacts-destination`
_DOWNLOAD_BLOCK_BYTES = 2**20


def _is_file_uri(uri: str) -> bool:
    return urlparse(uri).scheme in ("", "file")


class _ServerFileRepository(ArtifactRepository):
    """Reads a run's files from the server's own disk, through the endpoints that its UI uses."""

    def __init__(self, run: Run, tracking_uri: str) -> None:
        super().__init__(run.info.artifact_uri, tracking_uri)
        self._run_id = run.info.run_id

    def list_artifacts(self, path: str | None = None) -> list[FileInfo]:
        files = self._request("/api/2.0/mlflow/artifacts/list", path).json().get("files", [])
        return [
            FileInfo(validate_path_is_safe(file["path"]), file["is_dir"], file.get("file_size"))
            for file in files
        ]

    def _download_file(self, remote_file_path: str, local_path: str) -> None:
        response = self._request("/get-artifact", remote_file_path)
        with response, Path(local_path).open("wb") as file:
            file.writelines(response.iter_content(_DOWNLOAD_BLOCK_BYTES))

    def _request(self, endpoint: str, path: str | None) -> Any:
        host = get_default_host_creds(self.tracking_uri)
        params = {"run_id": self._run_id, "path": path}
        response = http_request(host, endpoint, "GET", params=params, stream=True)
        augmented_raise_for_status(response)
        return response


@dataclass(frozen=True, kw_only=True)
class ArtifactAccess:
    """How this process reaches the artifacts of one store."""

    tracking_uri: str = field(repr=False)  # it may hold a password
    is_server: bool
    database_directory: Path | None  # None unless the store is a SQLite file
    monitor: ServerMonitor | None

    def can_write(self, uri: str) -> bool:
        """Returns whether files that this client writes at `uri` reach the store."""
        return not (_is_file_uri(uri) if self.is_server else uri.startswith(PROXIED_ROOT_URI))

    def get_local_directory(self, run: Run) -> Path | None:
        """Returns the directory of the artifacts of `run`, or None if they must be downloaded."""
        uri = str(run.info.artifact_uri)
        if uri.startswith(PROXIED_ROOT_URI) and not self.is_server:
            root = (self.database_directory or Path.cwd()) / SERVER_ARTIFACTS_DIRECTORY
            return root / urlparse(uri).path.lstrip("/")
        if not _is_file_uri(uri):
            return None
        directory = Path(local_file_uri_to_path(uri))
        if self.is_server:
            return directory if directory.is_dir() else None
        # MLflow stores an absolute URI, which is rebased so that a SQLite store can be moved.
        _, separator, relative_path = directory.as_posix().rpartition(f"/{ARTIFACTS_DIRECTORY}/")
        if self.database_directory is None or not separator:
            return directory
        return self.database_directory / ARTIFACTS_DIRECTORY / relative_path

    def open_repository(self, uri: str) -> ArtifactRepository:
        """Returns MLflow's repository for `uri`."""
        return self._monitor_calls(get_artifact_repository(uri, tracking_uri=self.tracking_uri))

    def open_run_repository(self, run: Run) -> ArtifactRepository:
        """Returns the repository of `run`. Write to it only if `can_write` its artifact URI."""
        if directory := self.get_local_directory(run):
            return get_artifact_repository(directory.absolute().as_uri())
        if _is_file_uri(run.info.artifact_uri):
            return self._monitor_calls(_ServerFileRepository(run, self.tracking_uri))
        return self.open_repository(run.info.artifact_uri)

    def _monitor_calls(self, repository: ArtifactRepository) -> ArtifactRepository:
        return self.monitor.wrap(repository) if self.monitor else repository
