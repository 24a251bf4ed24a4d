import io
import re
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.records.study_membership import PublishedResult
from harness.report.contents import NO_FILTER, load_report_contents
from harness.report.writer import render_csv_files
from harness.tracking.run_writer import save_record
from tests.helpers.records import make_question_set, make_run_record


@pytest.fixture
def runs(store):
    """Two seeds of two variants of the study hops, whose reference is in a second study too."""
    runs = []
    for variant, hops, accuracy, f1 in ("a", 1, 0.9, 80), ("b", 2, 0.1, 78):
        for seed in range(2):
            claim = PublishedResult(f1=f1)
            run = make_run_record(variant, seed, accuracy, study="hops", claim=claim)
            memberships = list(run.study_memberships)
            if variant == "a":
                memberships.append(memberships[0].replace(study="other", variant="=base"))
            settings = {"hops": hops, "learning_rate": 1.25e-6, "exact_match": True, "seed": "x"}
            runs.append(run.replace(settings=settings, study_memberships=memberships))
            save_record(store, runs[-1], make_question_set())
    return runs


def test_runs_have_a_column_for_each_setting_and_no_setting_replaces_a_result(runs):
    frame = harness.load_results().runs.set_index("id")
    assert len(frame) == len(runs)
    for run in runs:
        expected = {
            "hops": run.settings["hops"],
            "learning_rate": 1.25e-6,
            "setting_exact_match": True,
            "setting_seed": "x",
            "exact_match": run.scores["exact_match"],
            "seed": run.seed,
            "configuration": run.configuration_id,
        }
        assert frame.loc[run.id, list(expected)].to_dict() == expected


def test_comparisons_and_variants_describe_each_study(runs):
    results = harness.load_results()
    expected_columns = [
        "dataset",
        "budget",
        "study",
        "reader",
        "variant",
        "reference",
        "seeds",
        "difference",
        "low",
        "high",
        "verdict",
        "paper_difference",
        "claim",
    ]
    assert list(results.comparisons)[: len(expected_columns)] == expected_columns
    (row,) = results.comparisons.itertuples()
    scores = [run.scores["f1"] for run in runs]
    assert row.difference == pytest.approx((sum(scores[2:]) - sum(scores[:2])) / 2)
    assert row.low < row.difference < row.high < 0
    assert (row.variant, row.reference, row.seeds) == ("b", "a", 2)
    assert (row.verdict, row.paper_difference, row.claim) == ("worse", -2, "larger")
    shared_rows = results.variants[results.variants.id == runs[0].id]
    assert shared_rows[["study", "variant"]].values.tolist() == [["hops", "a"], ["other", "=base"]]

    filtered = harness.load_results(study="other")
    assert (len(filtered.runs), len(filtered.comparisons)) == (2, 0)
    assert list(filtered.comparisons) == list(results.comparisons)


def test_csv_files_hold_the_same_values_as_the_frames(runs):
    results = harness.load_results()
    files = render_csv_files(load_report_contents(None, NO_FILTER))
    frames = {
        "results.csv": results.runs,
        "comparisons.csv": results.comparisons,
        "variants.csv": results.variants.replace("=base", "'=base"),
    }
    for name, frame in frames.items():
        text_types = dict.fromkeys(frame.select_dtypes("str"), "str")
        parsed = pd.read_csv(io.StringIO(files[name]), dtype=text_types)
        empty_texts = dict.fromkeys(text_types, "")
        pd.testing.assert_frame_equal(
            parsed.fillna(empty_texts), frame.fillna(empty_texts), rtol=1e-5, atol=0
        )


def test_question_scores_average_to_each_run_score_on_any_evaluation_set(runs, store):
    runs.append(make_run_record(question_count=30, dataset="a small set"))
    save_record(store, runs[-1], make_question_set(30))
    questions = harness.load_results().questions
    means = questions.groupby("id").f1.mean().to_dict()
    assert means == pytest.approx({run.id: run.scores["f1"] for run in runs})
    for run, question_count in (runs[0], 200), (runs[-1], 30):
        rows = questions[questions.id == run.id]
        assert rows.question_id.tolist() == [f"q{index}" for index in range(question_count)]
        assert rows.exact_match.tolist() == [100 * int(score) for score in run.exact_match.split()]
    assert set(questions.question_type) == {"who"}


def test_documented_example_runs(runs):
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    code = re.search(r"## Loading results\s+```python\n(.*?)```", page, re.DOTALL)[1]
    namespace = {"harness": harness}
    exec(code, namespace)
    assert len(namespace["results"].runs) == len(runs)
