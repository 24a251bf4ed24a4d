"""The files that a checkpoint's settings name, which may have moved since it was trained."""

from collections.abc import Mapping
from pathlib import Path

from harness.config.formatting import SettingValue
from harness.config.resolution import ResolvedConfig, resolve_config
from harness.data.preparation import fingerprint_setting
from harness.data.preprocessing.floret_vectors import FLORET_FINGERPRINT_PREFIX
from harness.errors import UserError
from harness.inference.checkpoint import CheckpointMetadata
from harness.records.file_labels import format_file_label
from readers import Mark

# By setting name, the current path of a file or directory: the values of `--set`.
FilePaths = Mapping[str, str | Path]


def hash_setting_files(config: ResolvedConfig) -> dict[str, str]:
    """Returns the content hash of each existing path that a setting of `config` names."""
    values = config.to_dict()
    paths = {name: str(values[name] or "") for name in config.get_marked_fields(Mark.FILE)}
    return {name: fingerprint_setting(path) for name, path in paths.items() if _exists(path)}


def get_labeled_settings(config: ResolvedConfig) -> dict[str, SettingValue]:
    """Returns the settings for a label, with a file's name and hash in place of its path.

    A bare name, which reveals no directory, is kept.
    """
    values = config.to_dict()
    for name, content_hash in hash_setting_files(config).items():
        path = Path(str(values[name]))
        if path.name != values[name]:
            values[name] = format_file_label(path.name, content_hash)
    return values


def _exists(path: str) -> bool:
    return bool(path) and Path(path).exists()


def get_vectors_setting(config: ResolvedConfig) -> str:
    """Returns the name of the setting that the word vectors of `config` are read from."""
    return "vectors" if config.settings.vectors else "pipeline"


def create_missing_file_error(name: str, path: object) -> UserError:
    """Returns the error for the setting `name`, whose `path` no longer has its stored content."""
    return UserError(
        f"the checkpoint was trained with {name}={path}, which is missing or has changed; "
        f"give its current path with --set {name}=PATH"
    )


def list_missing_files(config: ResolvedConfig, metadata: CheckpointMetadata) -> list[str]:
    """Returns the names of the settings that named an existing path in training, and do not now.

    A checkpoint of 0.7.0 has no `file_hashes`, so only its absolute paths are known to be paths.
    """
    values = config.to_dict()
    paths = {name: str(values[name] or "") for name in config.get_marked_fields(Mark.FILE)}
    return [
        name
        for name, path in paths.items()
        if (name in metadata.file_hashes or Path(path).is_absolute()) and not _exists(path)
    ]


def relocate_files(
    config: ResolvedConfig, metadata: CheckpointMetadata, file_paths: FilePaths
) -> ResolvedConfig:
    """Returns `config` with `file_paths`, each of which must have the content that it replaces."""
    values = config.to_dict()
    file_names = [name for name in config.get_marked_fields(Mark.FILE) if values[name]]
    vectors_hash = metadata.vectors.removeprefix(FLORET_FINGERPRINT_PREFIX)
    expected_hashes = metadata.file_hashes | {get_vectors_setting(config): vectors_hash}
    new_values = {name: str(Path(path).expanduser()) for name, path in file_paths.items()}
    for name, path in new_values.items():
        if name not in file_names:
            raise UserError(
                f"--set {name}: only the path of a checkpoint's file can be changed: "
                f"{', '.join(file_names)}"
            )
        if not _exists(path):
            raise UserError(f"--set {name}: {path}: no such file or directory")
        if name in expected_hashes and fingerprint_setting(path) != expected_hashes[name]:
            raise UserError(
                f"--set {name}: the content of {path} differs from that of {values[name]}, "
                "which the checkpoint was trained with"
            )
    return resolve_config(config.spec, values | new_values) if new_values else config
