"""The settings that every reader shares, and the budgets. docs/settings.md explains each."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from readers import Added, Mark, ReaderConfig, ReaderSpec
from readers.interface import SettingValue


class Settings(ReaderConfig):
    """The settings of data preparation, of training and of decoding, in that order."""

    pipeline: Annotated[str, Mark.FILE] = "en_core_web_lg"
    vectors: Annotated[str | None, Mark.FILE] = None
    questions: PositiveInt | None = None
    windows: PositiveInt = 8
    training_windows: PositiveInt = 4
    max_passage_tokens: PositiveInt | None = None
    max_question_tokens: PositiveInt | None = None

    passes: NonNegativeInt = 1
    min_steps: Annotated[NonNegativeInt, Added(previous=0)] = 0
    excerpts: Annotated[float, Field(ge=0, le=1)] = 0.0
    excerpt_tokens: PositiveInt = 48
    batch_size: PositiveInt = 48
    micro_batch: PositiveInt = 24
    optimizer: Literal["adamw", "adam", "adadelta", "soap"] = "adamw"
    basis_steps: Annotated[int, Field(ge=4)] = 32
    learning_rate: PositiveFloat = 2e-3
    schedule: Literal["linear", "constant"] = "linear"
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 5.0
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.999
    precision: Literal["auto", "float32", "bfloat16", "int16"] = "auto"
    kernels: Literal["fused", "stock", "compiled"] = "fused"

    decoding: Annotated[Literal["span", "maxima", "expected-f1"], Mark.DECODING] = "span"
    max_answer_tokens: Annotated[PositiveInt, Mark.DECODING] = 30


_ONE_EPOCH_RECIPE: dict[str, SettingValue] = {
    "min_steps": 100,
    "excerpt_tokens": 40,
    "optimizer": "soap",
    "learning_rate": 3e-3,
    "weight_decay": 0.2,
}

BUDGETS: dict[str, dict[str, SettingValue]] = {
    "quick": {
        **_ONE_EPOCH_RECIPE,
        "questions": 10_000,
        "excerpts": 0.7,
        "batch_size": 32,
        "micro_batch": 32,
    },
    "standard": {**_ONE_EPOCH_RECIPE, "excerpts": 0.4},
    "full": {
        "passes": 4,
        "min_steps": 400,
        "excerpts": 0.5,
        "batch_size": 96,
        "optimizer": "soap",
        "learning_rate": 4e-3,
        "weight_decay": 0.2,
    },
}

# One epoch shows no question twice, so it needs no dropout.
_BUDGET_DROPOUT = {"quick": 0.0, "standard": 0.0, "full": 0.1}


def _accepts_dropout(config: ReaderConfig, dropout: float) -> bool:
    if "dropout" not in type(config).model_fields:
        return False
    try:
        type(config).model_validate(config.model_dump() | {"dropout": dropout})
    except ValidationError:
        return False
    return True


def get_budget_settings(budget: str, config: ReaderConfig) -> dict[str, SettingValue]:
    """Returns the defaults that `budget` gives the reader whose config is `config`.

    They include `dropout` if the reader has that setting and accepts the budget's value.
    """
    settings = dict(BUDGETS[budget])
    if _accepts_dropout(config, _BUDGET_DROPOUT[budget]):
        settings["dropout"] = _BUDGET_DROPOUT[budget]
    return settings


def get_recipe_layers(
    spec: ReaderSpec, budget: str, *, has_unanswerable_questions: bool
) -> list[Mapping[str, object]]:
    """Returns the layers of defaults that `budget` and the reader `spec` define, in order."""
    return [
        get_budget_settings(budget, spec.config),
        spec.recipes.get(budget, {}),
        spec.unanswerable_recipe if has_unanswerable_questions else {},
    ]
