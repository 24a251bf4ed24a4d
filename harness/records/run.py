"""The specification of a run, and the record of a finished one."""

import time
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field

from harness.config.formatting import SettingValue, format_settings
from harness.records.base import (
    OMIT_IF_NONE,
    BaseRecord,
    DatasetInfo,
    EncodedVector,
    FrozenModel,
    HardwareInfo,
    RecordId,
)
from harness.records.reader_probe import ReaderProbe
from harness.records.study_membership import PublishedResult, StudyMembership

# "given" is an external prediction file. An "evaluation" is a stored run scored on another set.
RunOrigin = Literal["trained", "ensemble", "given", "evaluation", "trial"]

# The no-answer threshold of a run that has not selected one on held-out questions.
DEFAULT_THRESHOLD = 1.0


class LearningCurvePoint(FrozenModel):
    """A point of a learning curve. Its scores are on held-out training articles."""

    questions: int  # the number trained on so far, over all epochs
    seconds: float
    loss: float
    exact_match: float
    f1: float


class ResourceUsage(FrozenModel):
    """A run's size, time and memory. The rates are in questions per second."""

    parameters: int = 0
    train_questions: int = 0
    train_seconds: float = 0
    # The CPU time of all threads in the same steps. A record of 0.7.0 has none.
    train_cpu_seconds: Annotated[float | None, OMIT_IF_NONE] = None
    # The matmul FLOPs of all steps, forward and backward. A record of 0.7.0 has none.
    train_flops: Annotated[float | None, OMIT_IF_NONE] = None
    train_qps: float = 0
    infer_qps: float = 0
    peak_megabytes: float = 0


class RecipeOverrides(FrozenModel):
    """The fields of a run that change with its reader's recipe, while its id stays the same."""

    overrides: Annotated[dict[str, SettingValue], Field(alias="changes")]
    published: PublishedResult | None


class RunScores(FrozenModel):
    """The scores of a run's predictions."""

    totals: dict[str, float] = {}  # in percent, by metric name
    threshold: float = DEFAULT_THRESHOLD  # the no-answer threshold that they were scored with
    exact_match: EncodedVector = ""
    f1: EncodedVector = ""


class RunSpec(FrozenModel):
    """Everything that is known about a run before it is executed."""

    id: RecordId
    origin: RunOrigin = "trained"
    # Equal for runs that differ only in their seed.
    configuration_id: Annotated[RecordId, Field(alias="configuration")]
    # Equal for runs that differ only in their decoding settings. Empty if nothing is trained.
    training_id: Annotated[str, Field(alias="training")] = ""
    # The trained runs whose weights an ensemble or an evaluation uses.
    members: list[RecordId] = []
    reader: str
    reader_version: Annotated[str, Field(alias="code")] = ""
    # Only a plugin that declares a version has one.
    reader_probe: Annotated[ReaderProbe | None, Field(exclude_if=lambda probe: not probe)] = None
    published: PublishedResult | None = None
    budget: str = ""
    seed: int = 0
    # The settings that differ from the reader's recipe.
    overrides: Annotated[dict[str, SettingValue], Field(alias="changes")] = {}
    settings: dict[str, SettingValue] = {}
    data: DatasetInfo
    study_memberships: Annotated[list[StudyMembership], Field(alias="places")] = []

    @property
    def last_used_at(self) -> float:
        """The Unix time at which a study last requested the run."""
        return max((membership.created_at for membership in self.study_memberships), default=0)

    @property
    def recipe_overrides(self) -> RecipeOverrides:
        return RecipeOverrides(overrides=self.overrides, published=self.published)

    @property
    def label(self) -> str:
        """The display name, such as `smarnet hops=3`. It is not unique."""
        parts = [self.reader, format_settings(self.overrides)]
        if len(self.members) > 1:
            parts.append(f"ensemble of {len(self.members)}")
        return " ".join(filter(None, parts))


class _RunRecordHeader(BaseRecord):
    """As the last base class, it puts these keys first in the stored JSON."""

    kind: Literal["run"] = "run"


class RunRecord(RunSpec, _RunRecordHeader):
    """A finished run: its specification and its results. Each origin has a constructor."""

    scores: dict[str, float] = {}
    threshold: float = DEFAULT_THRESHOLD
    cost: ResourceUsage = ResourceUsage()
    machine: HardwareInfo = HardwareInfo()
    curve: list[LearningCurvePoint] = []
    exact_match: EncodedVector = ""
    f1: EncodedVector = ""

    @property
    def last_used_at(self) -> float:
        """The Unix time at which the run finished, or a study last requested it."""
        return max(self.created_at, super().last_used_at)

    @property
    def is_pruned(self) -> bool:
        """Whether it is a trial that was stopped early, and so has no scores."""
        return self.origin == "trial" and not self.scores

    def create_derived_spec(
        self, *, run_id: str, configuration_id: str, origin: RunOrigin, members: Sequence[str]
    ) -> RunSpec:
        """Returns the spec of an ensemble or evaluation that has this run's reader and settings."""
        return RunSpec(
            id=run_id,
            origin=origin,
            configuration_id=configuration_id,
            members=list(members),
            reader=self.reader,
            reader_version=self.reader_version,
            budget=self.budget,
            seed=self.seed,
            overrides=self.overrides,
            settings=self.settings,
            data=self.data,
        )

    @classmethod
    def from_training(
        cls,
        spec: RunSpec,
        scores: RunScores,
        *,
        cost: ResourceUsage,
        machine: HardwareInfo,
        curve: Sequence[LearningCurvePoint],
    ) -> Self:
        """Returns the record of a trained run or a trial. A pruned trial has empty `scores`."""
        _require_origin(spec, "trained", "trial")
        return cls._from_spec(spec, scores, cost=cost, machine=machine, curve=curve)

    @classmethod
    def from_ensemble(cls, spec: RunSpec, scores: RunScores, members: Sequence[Self]) -> Self:
        """Returns the record of an ensemble, whose cost is the sum of the costs of `members`."""
        _require_origin(spec, "ensemble")
        member_ids = [member.id for member in members]
        if member_ids != spec.members:
            raise ValueError(f"run {spec.id} has members {spec.members}, not {member_ids}")
        cost = ResourceUsage(
            parameters=sum(member.cost.parameters for member in members),
            train_seconds=sum(member.cost.train_seconds for member in members),
            train_cpu_seconds=_sum_if_known([member.cost.train_cpu_seconds for member in members]),
            train_flops=_sum_if_known([member.cost.train_flops for member in members]),
        )
        return cls._from_spec(spec, scores, cost=cost, machine=members[0].machine)

    @classmethod
    def from_evaluation(cls, spec: RunSpec, scores: RunScores, evaluated_run: Self) -> Self:
        """Returns the record of `evaluated_run` scored on another evaluation set."""
        _require_origin(spec, "evaluation")
        return cls._from_spec(spec, scores, machine=evaluated_run.machine)

    @classmethod
    def from_predictions(cls, spec: RunSpec, scores: RunScores) -> Self:
        """Returns the record of an external prediction file."""
        _require_origin(spec, "given")
        return cls._from_spec(spec, scores)

    @classmethod
    def _from_spec(
        cls,
        spec: RunSpec,
        scores: RunScores,
        *,
        cost: ResourceUsage | None = None,
        machine: HardwareInfo | None = None,
        curve: Sequence[LearningCurvePoint] = (),
    ) -> Self:
        if spec.origin != "trial" and not {"exact_match", "f1"} <= scores.totals.keys():
            raise ValueError(f"run {spec.id} needs exact_match and f1, but has {scores.totals}")
        return cls(
            **{name: getattr(spec, name) for name in RunSpec.model_fields},
            created_at=time.time(),
            scores=scores.totals,
            threshold=scores.threshold,
            cost=cost or ResourceUsage(),
            machine=machine or HardwareInfo(),
            curve=list(curve),
            exact_match=scores.exact_match,
            f1=scores.f1,
        )


def _sum_if_known(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


def _require_origin(spec: RunSpec, *expected: RunOrigin) -> None:
    if spec.origin not in expected:
        raise ValueError(f"run {spec.id} has origin {spec.origin!r}, expected one of {expected}")
