"""Finds or creates the MLflow experiment in which this client can store a run."""

from itertools import count
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException
from requests import HTTPError

from harness.errors import UserError
from harness.tracking.artifact_access import PROXIED_ROOT_URI, ArtifactAccess
from harness.tracking.schema import ARTIFACTS_DIRECTORY

# Makes MLflow's UI show an experiment's runs instead of its traces.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


def _create_experiment(client: MlflowClient, name: str, location: str | None) -> Experiment:
    try:
        return client.get_experiment(client.create_experiment(name, location, _EXPERIMENT_TAGS))
    except MlflowException:
        experiment = client.get_experiment_by_name(name)  # another host may have created it
        if experiment is None:
            raise
        return experiment


def _require_artifact_proxy(artifacts: ArtifactAccess) -> None:
    try:
        artifacts.open_repository(PROXIED_ROOT_URI).list_artifacts()
    except HTTPError as error:
        raise UserError(
            "the MLflow server does not accept artifacts, so they would stay on this host: "
            "start it with --serve-artifacts, which is its default"
        ) from error


def get_or_create_experiment(
    client: MlflowClient, artifacts: ArtifactAccess, base_name: str, *, store_directory: Path
) -> str:
    """Returns the id of the first usable experiment of `base_name`, `base_name (2)` and so on.

    A deleted experiment keeps its name, and no experiment's artifact location can be changed.
    """
    location = None if artifacts.is_server else (store_directory / ARTIFACTS_DIRECTORY).as_uri()
    numbers = count(2)
    name = base_name
    while True:
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            experiment = _create_experiment(client, name, location)
        if artifacts.can_write(experiment.artifact_location):
            if experiment.lifecycle_stage == "active":
                return str(experiment.experiment_id)
        elif location is None and not experiment.artifact_location.endswith(ARTIFACTS_DIRECTORY):
            _require_artifact_proxy(artifacts)  # the server's default location is a path
            location = PROXIED_ROOT_URI
        name = f"{base_name} ({next(numbers)})"
