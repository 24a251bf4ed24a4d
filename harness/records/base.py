"""Base classes and value types that several records share."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

RecordId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
# One number for each question, as `encode_vector` writes them.
EncodedVector = Annotated[str, StringConstraints(pattern=r"^[0-9. ]*$")]
# Marks a field that was added after a release, so that older records keep their stored form.
OMIT_IF_NONE = Field(exclude_if=lambda value: value is None)


class FrozenModel(BaseModel):
    """An immutable model. A field's alias is its key in stored JSON, and must not change."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def replace(self, **fields: object) -> Self:
        """Returns a copy with `fields` replaced. Unlike `model_copy`, it validates them."""
        return self.model_validate(dict(self) | fields)


class DatasetInfo(FrozenModel):
    """The data that a run was trained on, and the evaluation set that it was scored on."""

    name: str
    fingerprint: RecordId  # of the training and dev sets together
    scored_on: str  # the evaluation set's name
    evaluation_set_id: Annotated[RecordId, Field(alias="questions")]
    note: str = ""
    overlap: int = 0  # the number of scored questions that also occur in the training file
    counts: dict[str, float] = {}  # corpus statistics, such as `train_unaligned`


class HardwareInfo(FrozenModel):
    """The conditions under which a record's times were measured."""

    hardware: str = ""
    precision: str = ""
    threads: int = 0
    versions: dict[str, str] = {}  # by package name


class BaseRecord(FrozenModel):
    """The first fields of every stored record."""

    format: Literal[1] = 1
    id: RecordId
    created_at: Annotated[float, Field(alias="time")] = 0  # Unix time
