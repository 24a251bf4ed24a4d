"""The record of a hyperparameter search."""

from typing import Annotated, Literal

from pydantic import Field

from harness.config.formatting import SettingValue
from harness.records.base import BaseRecord, DatasetInfo, FrozenModel


class TrialRecord(FrozenModel):
    """The summary of one Optuna trial."""

    number: int
    state: str  # Optuna's name for it, in lower case
    settings: dict[str, SettingValue]
    f1: float | None  # on the held-out questions; for a pruned trial, the last curve point's
    seconds: float


class TuningRecord(BaseRecord):
    """One reader's search over one space. It keeps its id when it is extended with more trials."""

    kind: Literal["tuning"] = "tuning"
    name: str  # the study's name in Optuna's storage
    reader: str
    reader_version: Annotated[str, Field(alias="code")]
    budget: str
    override_label: Annotated[str, Field(alias="context")]
    data: DatasetInfo
    tuning_budget: Annotated[str, Field(alias="allowance")]  # such as "20 trials"
    trials: list[TrialRecord] = []
    best: dict[str, SettingValue] = {}  # the settings of the complete trial with the highest F1
    importance: dict[str, float] = {}  # by setting name
