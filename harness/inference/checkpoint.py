"""A checkpoint: a directory of safetensors and JSON files. Loading one executes no stored code."""

import shutil
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError, model_validator
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from harness.config.formatting import SettingValue
from harness.config.migration import migrate_merged_reader
from harness.data.preparation import LANGUAGE_MODEL_FILE
from harness.errors import UserError, convert_validation_error
from harness.records.base import FrozenModel
from harness.records.reader_probe import ReaderProbe
from harness.utils.file_modes import write_with_default_mode
from readers import Reader

CHECKPOINT_DIRECTORY = "checkpoint"
METADATA_FILE = "checkpoint.json"
_WEIGHTS_FILE = "weights.safetensors"
_MAX_ERROR_MESSAGE_CHARS = 300


class CheckpointMetadata(FrozenModel):
    """The content of `METADATA_FILE`. An alias is a field's stored name."""

    format: Literal[1] = 1
    reader: str
    reader_version: Annotated[str, Field(alias="code")]
    settings: dict[str, SettingValue]
    vectors: str  # a fingerprint; the frozen vectors themselves are in the cache
    allows_no_answer: Annotated[bool, Field(alias="abstains")]
    threshold: float  # on `NBestPrediction.no_answer_ratio`
    character_tokens: bool = False  # as for `write_corpus`; checkpoints of 0.7.0 lack the key
    # Of the paths that its settings name, by setting. Checkpoints of 0.7.0 lack the key.
    file_hashes: dict[str, str] = Field(default_factory=dict)
    reader_probe: Annotated[ReaderProbe | None, Field(exclude_if=lambda probe: not probe)] = None

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, payload: object) -> object:
        return migrate_merged_reader(payload) if isinstance(payload, dict) else payload


def save_weights(directory: Path, reader: Reader) -> None:
    """Writes the state dict of `reader` to `directory`, in the safetensors format."""
    weights = {
        name: tensor.to("cpu", copy=True).contiguous()
        for name, tensor in reader.state_dict().items()
    }
    write_with_default_mode(directory / _WEIGHTS_FILE, partial(save_file, weights))


def save_checkpoint(
    directory: Path, metadata: CheckpointMetadata, reader: Reader, language_model_path: Path
) -> None:
    """Creates `directory` with `metadata`, the weights of `reader` and the language model."""
    directory.mkdir()
    save_weights(directory, reader)
    shutil.copyfile(language_model_path, directory / LANGUAGE_MODEL_FILE)
    (directory / METADATA_FILE).write_text(metadata.model_dump_json(indent=2), "utf-8")


def load_metadata(directory: Path) -> CheckpointMetadata:
    """Returns the metadata in `directory`, after checking that the checkpoint is complete."""
    for file_name in METADATA_FILE, _WEIGHTS_FILE, LANGUAGE_MODEL_FILE:
        if not (directory / file_name).is_file():
            raise UserError(f"{directory} is not a checkpoint: it has no {file_name}")
    metadata_path = directory / METADATA_FILE
    try:
        return CheckpointMetadata.model_validate_json(metadata_path.read_bytes())
    except ValidationError as error:
        raise convert_validation_error(metadata_path, error) from error


def load_weights(directory: Path, reader: Reader) -> None:
    """Loads the weights that `save_weights` wrote in `directory` into `reader`."""
    weights_path = directory / _WEIGHTS_FILE
    try:
        reader.load_state_dict(load_file(weights_path))
    except (SafetensorError, RuntimeError) as error:
        message = " ".join(str(error).split())[:_MAX_ERROR_MESSAGE_CHARS]
        raise UserError(f"{weights_path} cannot be loaded into its reader: {message}") from error
