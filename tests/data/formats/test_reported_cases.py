"""The files in `cases`, beside the public data. Its README gives the expected values."""

import pytest

CORRECT = {"exact_match": 100, "f1": 100}
PARTLY_CORRECT = {"exact_match": 25, "f1": 41.667}


@pytest.fixture
def run_case(public_data, run_cli, monkeypatch):
    directory = public_data.parent / "cases"
    if not directory.is_dir():
        pytest.skip("needs the directory `cases` beside HARNESS_DATA")
    monkeypatch.chdir(directory)

    def run(command, file_name, *options):
        stem = file_name.partition(".")[0]
        files = [file_name]
        if (directory / f"{stem}.gold.json").exists():
            files.insert(0, f"{stem}.gold.json")
        elif command == "score":
            files.append(f"{stem}.pred.json")
        return run_cli(command, *files, *options, "--json")

    return run


@pytest.mark.parametrize(
    ("command", "file_name", "expected"),
    [
        ("score", "gold-beside-prediction.jsonl", PARTLY_CORRECT),
        ("score", "unread-answers.csv", CORRECT),
        ("score", "list-cell.csv", CORRECT | {"unanswerable": 1}),
        ("score", "span-cell.csv", CORRECT),
        ("score", "no-answer-marker.json", CORRECT | {"unanswerable": 1}),
        ("score", "unspaced-f1.json", {"exact_match": 33.333, "f1": 82.684, "rules": "MLQA (zh)"}),
        ("score", "row-per-answer.csv", CORRECT | {"questions": 3}),
        ("score", "prediction-records.jsonl", PARTLY_CORRECT),
        ("score", "prediction-table.csv", PARTLY_CORRECT),
        ("score", "nbest.json", PARTLY_CORRECT),
        ("inspect", "blank-answers.csv", {"unanswerable": 0, "blank_answers": 3}),
        ("inspect", "nan-answer.jsonl", {"unaligned": 0, "blank_answers": 1}),
        ("inspect", "row-per-answer-no-id.csv", {"questions": 8, "repeated": 4}),
        ("inspect", "answer-columns.csv", {"repaired": 0, "unaligned": 0}),
        ("inspect", "inside-word.csv", {"repaired": 0, "unaligned": 1}),
        ("inspect", "paragraph-list.json", {"questions": 4, "passages": 2, "unanswerable": 1}),
        ("inspect", "lone-paragraph.json", {"questions": 4, "passages": 2}),
        ("inspect", "label-studio.json", {"questions": 4, "passages": 2, "repaired": 0}),
        ("inspect", "by-columns.json", {"questions": 4, "passages": 2}),
        ("inspect", "printed-arrays.csv", {"questions": 4, "unanswerable": 1, "unaligned": 0}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_case_gives_its_expected_values(command, file_name, expected, run_case):
    actual = run_case(command, file_name).json
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("command", "file_name", "expected_message"),
    [
        ("score", "odds-as-predictions.json", "scores, not answers"),
        ("inspect", "blank-id.csv", "line 5: the id is blank"),
    ],
)
def test_case_is_rejected_with_its_cause(command, file_name, expected_message, run_case):
    result = run_case(command, file_name)
    assert result.status == 2
    assert expected_message in result.err
