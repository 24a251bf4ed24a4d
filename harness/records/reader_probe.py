"""The stored evidence of how one version of a plugin behaved."""

from harness.config.formatting import SettingValue
from harness.records.base import FrozenModel


class ReaderProbe(FrozenModel):
    """A reader's outputs on a fixed batch. It is compared with a tolerance, and is in no id."""

    baseline: dict[str, SettingValue]  # the values at which reader settings are omitted from ids
    overrides: dict[str, SettingValue]  # the run's reader settings that differ from `baseline`
    file_hashes: dict[str, str] = {}  # the content of each setting that is marked as a file
    outputs: list[float]
