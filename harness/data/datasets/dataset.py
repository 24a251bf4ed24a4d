"""A training set and a dev set, and the split of one source into both."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from harness.data.examples import Example, ExampleSource
from harness.errors import UserError
from harness.utils.hashing import hash_json, hash_text_to_int

DEV_FRACTION = 0.1  # of the passages, when one file is split


@dataclass(frozen=True)
class Dataset:
    """The sources of a data set's examples, which are not read until they are prepared."""

    name: str
    train: ExampleSource
    dev: ExampleSource
    note: str = ""  # a caveat that reports show with the results
    settings: Mapping[str, object] = field(default_factory=dict)  # overrides of the defaults
    is_streamed: bool = False  # too large to annotate beyond the setting `questions`

    @property
    def fingerprint(self) -> str:
        """A content hash of both splits."""
        return hash_json(self.train.fingerprint, self.dev.fingerprint)


def split_source(source: ExampleSource) -> tuple[ExampleSource, ExampleSource]:
    """Returns a training set and a dev set from `source` that have no passage in common."""

    @cache
    def read_splits() -> dict[str, list[Example]]:
        examples = list(source.read())
        passages = sorted({example.context for example in examples}, key=hash_text_to_int)
        if len(passages) < 2:
            raise UserError(f"{source.name} has one passage, too few to split; give --dev FILE")
        dev_passages = set(passages[: max(1, round(DEV_FRACTION * len(passages)))])
        return {
            "train": [example for example in examples if example.context not in dev_passages],
            "dev": [example for example in examples if example.context in dev_passages],
        }

    def create_source(split: str) -> ExampleSource:
        return ExampleSource(
            name=f"{source.name}-{split}",
            fingerprint=hash_json(source.fingerprint, split),
            read=lambda: read_splits()[split],
            corpus_revision=source.corpus_revision,
        )

    return create_source("train"), create_source("dev")
