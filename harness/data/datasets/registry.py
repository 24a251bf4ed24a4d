"""Resolves `--dataset` to a named data set or a training file."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.data.datasets.dataset import Dataset, split_source
from harness.data.datasets.official import SQUAD_1_FILES, SQUAD_2_FILES, open_squad, open_triviaqa
from harness.data.datasets.sample import SAMPLE_SETTINGS, create_sample_dataset
from harness.data.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from harness.data.formats.registry import open_labeled_source
from harness.data.formats.triviaqa_evidence import is_triviaqa_root
from harness.errors import UserError, create_unknown_name_error


class DatasetEntry(NamedTuple):
    """A named data set."""

    description: str
    factory: Callable[[str], Dataset]  # receives the name


DATASETS = {
    "squad": DatasetEntry("SQuAD 1.1", partial(open_squad, SQUAD_1_FILES)),
    "squad2": DatasetEntry(
        "SQuAD 2.0, with unanswerable questions", partial(open_squad, SQUAD_2_FILES)
    ),
    "triviaqa-wiki": DatasetEntry(
        "TriviaQA, Wikipedia domain", partial(open_triviaqa, "wikipedia")
    ),
    "triviaqa-web": DatasetEntry("TriviaQA, web domain", partial(open_triviaqa, "web")),
    "sample": DatasetEntry(
        "Generated passages about fictional towns; no download", create_sample_dataset
    ),
}
_DATASET_SETTINGS = {"sample": SAMPLE_SETTINGS}


def get_dataset_settings(name: str) -> Mapping[str, object]:
    """Returns the `Dataset.settings` of `name` without opening it, or {} for an unknown name."""
    return _DATASET_SETTINGS.get(name, {})


def get_file_dataset_name(source_name: str) -> str:
    """Returns the name of a file's data set, which is never a key of `DATASETS`.

    Published scores, claims and settings are attached to those keys.
    """
    return f"{source_name}-file" if source_name in DATASETS else source_name


def open_dataset(
    name: str, dev_path: Path | None = None, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Dataset:
    """Returns the data set `name`, which is a key of `DATASETS` or the path of a training file.

    A training file is split unless there is a `dev_path`. `options` apply to both files.
    """
    if name in DATASETS:
        if dev_path:
            raise UserError(
                f"{name} has its own dev set; score on {dev_path} with `harness evaluate`"
            )
        if options.rules:
            raise UserError(
                f"{name} has its own scoring rules; apply others with `harness evaluate --rules`"
            )
        return DATASETS[name].factory(name)
    path = Path(name).expanduser()
    if not (path.suffix or path.exists()):
        raise create_unknown_name_error("data set", name, DATASETS)
    if is_triviaqa_root(path):
        raise UserError(
            f"put {path.name} in $HARNESS_DATA/triviaqa, and use triviaqa-wiki or triviaqa-web"
        )
    source = open_labeled_source(path, options)
    dataset_name = get_file_dataset_name(source.name)
    if dev_path:
        return Dataset(dataset_name, source, open_labeled_source(dev_path, options))
    train, dev = split_source(source)
    return Dataset(dataset_name, train, dev)
