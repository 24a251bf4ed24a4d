"""A run's role in a study, and the published result that it is compared with."""

from typing import Annotated, Literal

from pydantic import Field

from harness.records.base import OMIT_IF_NONE, FrozenModel
from harness.utils.hashing import hash_json

# What a study holds equal among its variants: trainable parameters, or training FLOPs.
SizeMeasure = Literal["parameters", "flops"]


class PublishedResult(FrozenModel):
    """A paper's result for a variant: its scores, or only the sign of its difference."""

    f1: float | None = None
    exact_match: float | None = None
    expect: Literal["better", "worse"] | None = None


class StudyMembership(FrozenModel):
    """A run's role in one study. A run that several studies share has one membership in each."""

    study: str
    title: str
    # The overrides that the command applied to every variant, as text.
    override_label: Annotated[str, Field(alias="context")] = ""
    # The reader's name, or empty if the variants name their own readers.
    group: str = ""
    # A hash of the names and configuration ids of the group's variants.
    study_revision: Annotated[str, Field(alias="edition")] = ""
    variant: str
    position: int = 0  # the variant's index in its group
    reference: str | None = None  # the variant that this one is compared with
    axis: tuple[str, float] | None = None  # the setting and its value, in a numeric sweep
    claim: PublishedResult | None = None
    source: str = ""  # the citation of `claim`
    # The reader whose variant of the same name this one is also compared with.
    baseline_reader: Annotated[str | None, Field(alias="rival")] = None
    # Whether the run is ranked even if it overrides its reader's recipe.
    show_on_leaderboard: Annotated[bool, Field(alias="ranked")] = False
    created_at: Annotated[float, Field(alias="time")] = 0
    display_name: Annotated[str | None, OMIT_IF_NONE] = None
    # In F1 points. None stands for the default.
    negligible_threshold: Annotated[float | None, OMIT_IF_NONE] = None
    equalize: Annotated[SizeMeasure | None, OMIT_IF_NONE] = None

    @property
    def variant_label(self) -> str:
        """The text that tables and figures show for the variant. It need not be unique."""
        return self.display_name or self.variant

    @property
    def key(self) -> str:
        """Identifies the variant. Of a run's memberships with one key, the newest is kept."""
        return hash_json(self.study, self.override_label, self.group, self.variant)


def deduplicate_memberships(memberships: list[StudyMembership]) -> list[StudyMembership]:
    """Returns the newest membership of each key, sorted by key.

    A migration that changes a membership's key leaves it in a tag that is named by the old key.
    """
    oldest_first = sorted(memberships, key=lambda membership: membership.created_at)
    newest_by_key = {membership.key: membership for membership in oldest_first}
    return [newest_by_key[key] for key in sorted(newest_by_key)]
