"""`harness.load_results`: the results as DataFrames."""

from functools import cached_property

import numpy as np
import pandas as pd

from harness.analysis.result_filter import FilterOptions, NameSelection
from harness.data.examples import QUESTION_TYPES
from harness.records.question_set import QuestionSetRecord
from harness.records.serialization import decode_vector
from harness.report.contents import ReportContents, load_report_contents
from harness.report.result_rows import (
    ResultTable,
    build_comparison_table,
    build_run_table,
    build_variant_table,
)

_QUESTION_COLUMNS = "question_id", "passage", "question_type", "answer_words", "passage_words"
# They stay numeric even if every value is missing.
_FLOAT_COLUMNS = "train_cpu_seconds", "train_flops", "low", "high", "paper_difference"


def _create_frame(table: ResultTable) -> pd.DataFrame:
    frame = pd.DataFrame(table.rows, columns=list(table.columns))
    return frame.astype({name: float for name in _FLOAT_COLUMNS if name in table.columns})


def _create_question_frame(question_set: QuestionSetRecord) -> pd.DataFrame:
    passage, type_indices, answer_words, passage_words = (
        decode_vector(vector).astype(np.int32)
        for vector in (
            question_set.passage,
            question_set.type,
            question_set.answer_words,
            question_set.passage_words,
        )
    )
    question_types = pd.Categorical.from_codes(type_indices, pd.Index(QUESTION_TYPES))
    values = question_set.ids, passage, question_types, answer_words, passage_words
    return pd.DataFrame(dict(zip(_QUESTION_COLUMNS, values, strict=True)))


class Results:
    """The stored results. Each DataFrame is built when it is first read."""

    def __init__(self, contents: ReportContents) -> None:
        self._contents = contents

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run, as in `results.csv`."""
        return _create_frame(build_run_table(self._contents))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """One row for each comparison of a study, as in `comparisons.csv`."""
        return _create_frame(build_comparison_table(self._contents))

    @cached_property
    def variants(self) -> pd.DataFrame:
        """One row for each run of a study's variant, as in `variants.csv`."""
        return _create_frame(build_variant_table(self._contents))

    @cached_property
    def questions(self) -> pd.DataFrame:
        """One row for each run and question, with `exact_match` and `f1` in percent.

        Text columns are categorical, since there can be millions of rows.
        """
        runs = self._contents.list_runs()
        if not runs:
            return pd.DataFrame(columns=["id", *_QUESTION_COLUMNS, "exact_match", "f1"])
        question_sets = self._contents.question_sets
        set_ids = [run.data.evaluation_set_id for run in runs]
        frames = {
            set_id: _create_question_frame(question_sets[set_id])
            for set_id in dict.fromkeys(set_ids)
        }
        attributes = pd.concat(frames).astype({"question_id": "category"})
        indices_by_set = attributes.groupby(level=0).indices
        frame = attributes.reset_index(drop=True).take(
            np.concatenate([indices_by_set[set_id] for set_id in set_ids])
        )
        run_indices = np.repeat(range(len(runs)), [len(frames[set_id]) for set_id in set_ids])
        run_ids = pd.Index([run.id for run in runs])
        frame.insert(0, "id", pd.Categorical.from_codes(run_indices, run_ids))
        for metric in "exact_match", "f1":
            frame[metric] = 100 * np.concatenate(
                [decode_vector(getattr(run, metric)) for run in runs]
            )
        return frame.reset_index(drop=True)


def load_results(
    store: str | None = None,
    *,
    study: NameSelection = None,
    reader: NameSelection = None,
    dataset: NameSelection = None,
    budget: NameSelection = None,
) -> Results:
    """Returns the results in `store` as DataFrames. The arguments are as for `write_report`."""
    options = FilterOptions(study=study, reader=reader, dataset=dataset, budget=budget)
    return Results(load_report_contents(store, options))
