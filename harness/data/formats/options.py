"""The options that say how a user's data file is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from harness.errors import create_unknown_name_error

ColumnMapping = Mapping[str, str]  # the column name of each field, from `--column FIELD=NAME`


class BlankAnswerPolicy(StrEnum):
    """The meaning of a blank answer in a file whose other questions have answers."""

    SKIP = "skip"
    UNANSWERABLE = "unanswerable"


class ScoringRules(StrEnum):
    """How answers are normalized and split into tokens. The values are stored with predictions."""

    SQUAD = "squad"
    CHARACTERS = "characters"
    MLQA_AR = "mlqa-ar"
    MLQA_DE = "mlqa-de"
    MLQA_EN = "mlqa-en"
    MLQA_ES = "mlqa-es"
    MLQA_HI = "mlqa-hi"
    MLQA_VI = "mlqa-vi"
    MLQA_ZH = "mlqa-zh"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the command-line option of that name."""

    columns: ColumnMapping = field(default_factory=dict)
    sheet: str | None = None
    blank_answers: str | None = None  # a `BlankAnswerPolicy`
    merge_repeats: bool = False
    rules: str | None = None  # `ScoringRules`; None selects them by each context's script

    def __post_init__(self) -> None:
        if self.blank_answers is not None and self.blank_answers not in BlankAnswerPolicy:
            raise create_unknown_name_error(
                "blank_answers", self.blank_answers, map(str, BlankAnswerPolicy)
            )
        if self.rules is not None and self.rules not in ScoringRules:
            raise create_unknown_name_error("rules", self.rules, map(str, ScoringRules))


DEFAULT_READ_OPTIONS = ReadOptions()
