"""Gold files as people save them, read through the command line."""

import gzip
import json
import math
import subprocess
import sys
from datetime import date

import pandas as pd
import pytest
from openpyxl import Workbook

from tests.helpers.files import write_text_file
from tests.helpers.layouts import create_question, write_questions, write_rows

KILN = "Ida Prewitt fired the kiln at Dunmarsh in 1902 [1]. It made roof tiles."
CANAL = "The Selby canal froze in January, and barges waited at Norwick."
QUESTIONS = [
    create_question("k1", KILN, "Who fired the kiln?", "Ida Prewitt", "Prewitt"),
    create_question("k2", KILN, "When was it fired?", "1902"),
    create_question("c1", CANAL, "Where did barges wait?", "at Norwick", "Norwick"),
    create_question("c2", CANAL, "Who dug the canal?"),
]
CORRECT_PREDICTIONS = {"k1": "Prewitt", "k2": "1902", "c1": "Norwick", "c2": ""}


def create_rows(column, cells, **other_columns):
    """Returns a row of `QUESTIONS` for each of `cells`, with other names for the input columns."""
    return [
        {"QID": question["id"], "Passage": question["context"], "Query": question["question"]}
        | {name: values[index] for name, values in {column: cells, **other_columns}.items()}
        for index, question in enumerate(QUESTIONS[: len(cells)])
    ]


@pytest.fixture
def score(run_cli, tmp_path):
    def run(gold_path, *options, predictions=CORRECT_PREDICTIONS):
        path = write_text_file(tmp_path / "predictions.json", json.dumps(predictions))
        return run_cli("score", gold_path, path, *options, "--json")

    return run


def select_values(mapping, *keys):
    return tuple(mapping[key] for key in keys)


@pytest.mark.parametrize(
    ("layout", "container"),
    [
        ("python-lists", "a.jsonl"),
        ("numpy-lists", "a.tsv.gz"),
        ("span-cells", "a.parquet"),
        ("printed-arrays", "a.xlsx"),
        ("row-per-answer", "a.parquet"),
        ("numbered-columns", "records.json"),
        ("nested", "columns.json"),
        ("nested", "parquet-shards"),
        ("nested", "jsonl-shards"),
        ("paragraphs", "a.json.gz"),
        ("lone-objects", "a.json.gz"),
        ("label-studio", "a.jsonl"),
    ],
)
def test_every_answer_is_gold(layout, container, score, tmp_path):
    scores = score(write_questions(tmp_path, layout, container, QUESTIONS)).json
    counts = select_values(scores, "questions", "unanswerable", "unaligned")
    assert (scores["exact_match"], scores["f1"], counts) == (100, 100, (4, 1, 0))


@pytest.mark.parametrize(
    ("name", "blank", "location"),
    [("a.xlsx", None, "row 5"), ("a.tsv.gz", " ", "line 3"), ("lists.json", math.nan, "index 1")],
)
def test_blank_answer_requires_a_policy(name, blank, location, score, tmp_path):
    path = write_rows(tmp_path, name, create_rows("Answer", ["Prewitt", blank, "Norwick"]))
    result = score(path)
    assert result.status == 2
    assert location in result.err
    assert "--blank-answers skip" in result.err
    skipped = score(path, "--blank-answers", "skip")
    assert select_values(skipped.json, "questions", "f1", "rules") == (2, 100, "SQuAD 1.1")
    assert "skipped 1" in skipped.err
    unanswerable = score(path, "--blank-answers", "unanswerable").json
    assert select_values(unanswerable, "questions", "unanswerable_f1") == (3, 0)


def test_blank_answer_stops_a_run_before_training(run_cli, store, tmp_path):
    path = write_rows(tmp_path, "a.jsonl", create_rows("answer", ["Prewitt", [""], "Norwick"]))
    result = run_cli("run", "--train", path, "--dry-run")
    assert result.status == 2
    assert "(line 2)" in result.err


def test_row_marked_answerable_is_never_unanswerable(score, tmp_path):
    cells = ["Prewitt", "1902", "Norwick", ""]
    flags = [False, False, False, True]
    path = write_rows(tmp_path, "a.jsonl", create_rows("Reply", cells, is_impossible=flags))
    assert "--column answer=NAME" in score(path).err
    assert score(path, "--column", "answer=Reply").json["f1"] == 100
    cells[1] = []
    path = write_rows(tmp_path, "a.jsonl", create_rows("answers", cells, is_impossible=flags))
    assert "(line 2), where is_impossible" in score(path, "--blank-answers", "unanswerable").err


def test_repeats_with_no_id_are_reported_and_merged_on_request(run_cli, tmp_path):
    rows = [
        {"document": question["context"], "query": question["question"], "answer_text": text}
        for question in QUESTIONS
        for text, _ in question["spans"]
    ]
    path = write_rows(tmp_path, "a.parquet", rows)
    statistics = run_cli("inspect", path, "--json").json
    assert select_values(statistics, "questions", "repeated") == (5, 2)
    assert "--merge-repeats" in statistics["warnings"][0]
    merged = run_cli("inspect", path, "--merge-repeats", "--json").json
    assert select_values(merged, "questions", "repeated", "warnings") == (3, 0, [])


def test_rows_of_one_id_must_agree_on_answerability(score, tmp_path):
    rows = create_rows("answers", [["Prewitt"]]) + create_rows("answers", [[]])
    assert (
        "line 2: the question 'k1' is unanswerable"
        in score(write_rows(tmp_path, "a.jsonl", rows)).err
    )


def test_unread_answer_column_is_named(score, tmp_path):
    rows = create_rows("answer", ["Prewitt"], alt_answer=["Ida"], answer_type=["person"])
    assert "['alt_answer'] are not read" in score(write_rows(tmp_path, "a.parquet", rows)).err


@pytest.mark.parametrize("abstention", ["", "ANSWERNOTFOUND"])
def test_no_answer_marker_is_unanswerable(abstention, score, tmp_path):
    cells = [["Prewitt", "Prewitt", "ANSWERNOTFOUND"], ["ANSWERNOTFOUND", "1902"]]
    path = write_rows(tmp_path, "a.parquet", create_rows("answers", cells))
    scores = score(path, predictions={"k1": "Prewitt", "k2": abstention}).json
    assert select_values(scores, "f1", "unanswerable", "unaligned") == (100, 1, 0)


def test_part_of_a_word_is_unaligned_in_inspect_and_score(run_cli, score, tmp_path):
    path = write_rows(tmp_path, "a.jsonl", create_rows("answer", ["roof", "90", "Nor"]))
    statistics = run_cli("inspect", path, "--json").json
    assert select_values(statistics, "repaired", "unaligned") == (0, 2)
    assert score(path).json["unaligned"] == 2


@pytest.mark.parametrize(("starts", "repaired_count"), [([None] * 3, 1), ([4, -1, None], 2)])
def test_missing_offset_is_repaired_only_in_a_file_with_offsets(
    starts, repaired_count, run_cli, tmp_path
):
    rows = create_rows("answer", ["Prewitt", "1902", "NORWICK"], answer_start=starts)
    statistics = run_cli("inspect", write_rows(tmp_path, "a.csv", rows), "--json").json
    assert statistics["repaired"] == repaired_count


def test_blank_id_is_named(run_cli, tmp_path):
    rows = create_rows("answer", ["Prewitt", "1902", "Norwick"], QID=[1, None, 3])
    result = run_cli("inspect", write_rows(tmp_path, "a.jsonl", rows))
    assert result.status == 2
    assert "line 2: the id is blank" in result.err


@pytest.mark.parametrize(
    ("cell", "prediction"),
    [("[1]", "[1]"), (1902.0, "1902"), ([[30, 38, "PLACE"]], "Dunmarsh"), ("[1902]", "1902")],
)
def test_cell_is_interpreted_by_its_context(cell, prediction, score, tmp_path):
    path = write_rows(tmp_path, "lists.json", create_rows("answer", [cell]))
    scores = score(path, predictions={"k1": prediction}).json
    assert select_values(scores, "exact_match", "unaligned") == (100, 0)


def test_cell_is_never_executed(run_cli, tmp_path):
    marker_path = tmp_path / "executed"
    cell = f"{{'text': array([open({str(marker_path)!r}, 'w')])}}"
    result = run_cli("inspect", write_rows(tmp_path, "a.csv", create_rows("answers", [cell])))
    assert "not a complete list or object of literals" in result.err
    assert not marker_path.exists()


@pytest.mark.parametrize(
    "document",
    [
        {
            "data": [
                {"id": "1", "story": KILN, "questions": [{"input_text": "Who?"}], "answers": []}
            ]
        },
        [{"id": "1", "plot": KILN, "qa": [{"question": "Who?", "answers": ["Ida"]}]}],
        [{"_id": "1", "context": [["Kiln", [KILN]]], "question": "Who?", "answer": "Ida"}],
    ],
    ids=["coqa", "duorc", "hotpotqa"],
)
def test_unsupported_layout_lists_the_supported_ones(document, run_cli, tmp_path):
    result = run_cli("inspect", write_text_file(tmp_path / "a.json", json.dumps(document)))
    assert result.status == 2
    assert "supported layouts are" in result.err
    assert "--column" not in result.err


def test_columns_with_other_names_get_column_advice_that_works(run_cli, tmp_path):
    path = write_rows(tmp_path, "columns.json", [{"plot": KILN, "q": "Who?"}])
    assert "--column context=NAME" in run_cli("inspect", path).err
    options = "--column", "context=plot", "--column", "question=q"
    assert run_cli("inspect", path, *options, "--json").json["questions"] == 1


def test_repeated_header_of_concatenated_files_is_skipped(score, tmp_path):
    path = write_rows(tmp_path, "a.csv", create_rows("answer", ["Prewitt"]))
    path.write_text(path.read_text() * 2)
    assert select_values(score(path).json, "questions", "f1") == (1, 100)


def write_workbook(path, rows_by_sheet, merged_range=None):
    workbook = Workbook()
    workbook.active.append(["Notes on the questions"])
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in ["id", "context", "question", "answer"], *rows:
            sheet.append(row)
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(path)
    return path


def test_workbook_has_numbers_and_merged_cells_as_they_are_shown(score, tmp_path):
    rows = [[1, KILN, "Who?", "Prewitt"], [2, None, "When?", 1902]]
    path = write_workbook(tmp_path / "a.xlsx", {"Questions": rows}, "B2:B3")
    scores = score(path, predictions={"1": "Prewitt", "2": "1902"}).json
    assert select_values(scores, "exact_match", "unaligned") == (100, 0)


def test_workbook_with_two_tables_requires_a_sheet(score, tmp_path):
    sheets = {"train": [["k1", KILN, "Who?", "Ida"]], "dev": [["k1", KILN, "Who?", "Prewitt"]]}
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    assert "--sheet NAME" in score(path).err
    assert score(path, "--sheet", "dev").json["f1"] == 100


def test_answer_that_a_workbook_converted_to_a_date_is_rejected(score, tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"Q": [["k1", KILN, "When?", date(1902, 5, 1)]]})
    assert "row 2: the answer is stored as a date" in score(path).err


def test_partitioned_parquet_directory_has_its_partition_column(score, tmp_path):
    frame = pd.DataFrame(create_rows("answer", ["Prewitt", "1902", "Norwick"]))
    frame.to_parquet(tmp_path / "questions", partition_cols=["QID"])
    assert select_values(score(tmp_path / "questions").json, "questions", "f1") == (3, 100)


def test_directory_of_several_splits_is_rejected(run_cli, tmp_path):
    for split in "train", "validation":
        path = write_rows(tmp_path, "a.parquet", create_rows("answer", ["Prewitt"]))
        path.rename(tmp_path / f"{split}-00000-of-00001.parquet")
    assert "several splits (train, validation)" in run_cli("inspect", tmp_path).err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.parametrize(
    ("megabytes", "expected_message"),
    [(2200, "larger than the limit"), (1000, "not enough memory")],
)
def test_oversized_compressed_file_is_rejected_in_limited_memory(
    megabytes, expected_message, tmp_path
):
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(b"a" * 2**20) * megabytes)
    command = [
        "bash",
        "-c",
        'ulimit -v 1000000; exec "$@"',
        "bash",
        sys.executable,
        "-m",
        "harness",
    ]
    process = subprocess.run([*command, "inspect", path], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert expected_message in process.stderr
