"""The contract between a reader and the harness: a config, a `forward` and a registration."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from readers.batch import Batch, Inputs

# Increment it when a layer in `readers.layers` gives different results for the same arguments.
# It is part of the identity of every plugin that declares no version.
LAYERS_VERSION = 1

MASKED_LOGIT = -1e30  # its probability is 0 in float32, and unlike -inf it never produces NaN

SettingValue = bool | int | float | str | None


class Mark(Enum):
    """An `Annotated` marker that says how a setting affects a run's id."""

    DECODING = auto()  # it sets only the pointers' weights, so its variants share one training
    FILE = auto()  # if it names a file or directory, the content is hashed in place of the path


@dataclass(frozen=True)
class Added:
    """Marks a setting that was added after a release: `Annotated[T, Added(previous=VALUE)]`.

    `previous` is the value that gives the earlier behaviour. The setting is omitted from run ids
    while it has that value, and a stored run or checkpoint that lacks the setting gets that value.
    """

    previous: SettingValue


@dataclass(frozen=True)
class Pinned:
    """Marks a setting that refers to something mutable, such as a branch of a model repository.

    When a run is planned, `resolve(config)` returns the immutable value, such as a commit hash,
    that the run uses and stores and that its id hashes. The run's label keeps the requested value.
    """

    resolve: Callable[[Any], SettingValue]


class ReaderConfig(BaseModel):
    """A reader's settings. `--set` and a study can override each field."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Pointer:
    """Logits [batch, time] for the first and the last token of the answer.

    The harness normalises them, with one softmax over all the windows of a passage. Each pointer
    has its own loss, and the answer is decoded from their mixture by `weight`.
    """

    start: Tensor
    end: Tensor
    weight: float = 1.0

    @classmethod
    def masked(cls, start: Tensor, end: Tensor, mask: Tensor, weight: float = 1.0) -> Self:
        """Returns float32 logits with no probability where `mask` [batch, time] is false."""
        start = start.float().masked_fill(~mask, MASKED_LOGIT)
        end = end.float().masked_fill(~mask, MASKED_LOGIT)
        return cls(start, end, weight)


class Reader(nn.Module, ABC):
    """A span extraction model, constructed as `MyReader(config, inputs)`."""

    @abstractmethod
    def forward(self, batch: Batch) -> Sequence[Pointer]:
        """Returns one or more pointers into `batch.passage`."""


@dataclass(frozen=True)
class Range:
    """An inclusive search range: of integers if both bounds are, and log-uniform if `log`."""

    low: int | float
    high: int | float
    log: bool = False


SearchSpace = Mapping[str, Range | Sequence[SettingValue]]


@dataclass(frozen=True)
class Published:
    """The paper's scores on SQuAD 1.1 dev, in percent."""

    exact_match: float
    f1: float


@dataclass(frozen=True)
class ReaderSpec:
    """A reader's registration. Assign one to a name at the top level of the reader's module."""

    name: str
    model: Callable[[Any, Inputs], Reader]
    config: ReaderConfig
    citation: str
    published: Published | None = None
    search_space: SearchSpace = field(default_factory=dict)
    # For each budget, the settings (the reader's or the harness's) that differ from the defaults.
    recipes: Mapping[str, Mapping[str, SettingValue]] = field(default_factory=dict)
    downloads: bool = False  # it downloads weights, so `harness bench` times it only if it is named
    # Part of every run id: increment it when the same settings give different results.
    # If it is None, a hash of the reader's source is used.
    version: int | str | None = None
    # Settings that extend each recipe if the training set has unanswerable questions.
    unanswerable_recipe: Mapping[str, SettingValue] = field(default_factory=dict)
