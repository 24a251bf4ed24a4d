import json
from dataclasses import replace

import pandas as pd
import pytest

from harness.data.formats import file_io
from harness.data.formats.options import ReadOptions
from harness.data.formats.question_records import MAX_CONTEXT_CHARS
from harness.data.formats.registry import read_examples
from harness.errors import UserError
from tests.helpers.batches import make_example
from tests.helpers.files import (
    format_squad_json,
    format_table,
    to_flat_record,
    write_jsonl,
    write_text_file,
)

EXAMPLES = [
    make_example(
        "Who, then?", '  She said "no";\r\nthen\u00a0Zoë\ufeff left 🙂.', "Zoë", "a", "One"
    ),
    *(
        make_example("What is typed?", f"The cell holds {cell} today.", cell, f"00{index}", "Two")
        for index, cell in enumerate(["NA", "null", "007", "1.50", "1e5", "=1+1"])
    ),
]
JSONL_TEXT = "".join(
    json.dumps(to_flat_record(example), ensure_ascii=False) + "\r\n\r\n" for example in EXAMPLES
)
IRREGULAR_HEADER = " ID", "Title", "CONTEXT", "Question ", "Answer", "Answer Start"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", format_squad_json(EXAMPLES)),
        ("a.json.gz", format_squad_json(EXAMPLES).replace("\n", "\r\n")),
        ("a.jsonl", JSONL_TEXT),
        ("lines.json", JSONL_TEXT),
        ("list.json", json.dumps([to_flat_record(example) for example in EXAMPLES])),
        ("a.csv", format_table(EXAMPLES)),
        ("A.CSV.gz", format_table(EXAMPLES, ";", IRREGULAR_HEADER)),
        ("a.tsv", format_table(EXAMPLES, "\t")),
        ("title.csv", "My questions;;\r\n\r\n" + format_table(EXAMPLES, ";") + ";;;;;\r\n\r\n"),
        ("excel.csv", "sep=;\r\n" + format_table(EXAMPLES, ";")),
        ("dumped.csv", pd.DataFrame(map(to_flat_record, EXAMPLES)).to_csv()),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_all_text_formats_parse_to_same_examples(name, text, encoding, tmp_path):
    assert read_examples(write_text_file(tmp_path / name, text, encoding)) == EXAMPLES


def test_parquet_parses_to_same_examples(tmp_path):
    pd.DataFrame(map(to_flat_record, EXAMPLES)).to_parquet(tmp_path / "a.parquet")
    assert read_examples(tmp_path / "a.parquet") == EXAMPLES


def test_mrqa_answers_and_detected_spans_are_read_separately(tmp_path):
    detected_answers = [{"text": "red", "char_spans": [[2, 4], [11, 13]]}]
    question = {
        "qid": "q",
        "id": "other",
        "question": "Which?",
        "answers": ["Red!"],
        "detected_answers": detected_answers,
    }
    lines = {"header": {"split": "dev"}}, {"id": "", "context": "A red or a red", "qas": [question]}
    (example,) = read_examples(
        write_text_file(tmp_path / "a.jsonl", "\n".join(map(json.dumps, lines)))
    )
    assert (example.id, example.answers, example.mentions) == (
        "q",
        ("Red!",),
        (("red", 2), ("red", 11)),
    )


def test_integer_ids_missing_ids_and_extra_keys_are_accepted(tmp_path):
    qas = [
        {"id": 7, "question": "A?", "answers": [{"text": 5}], "x": []},
        {"question": "B?", "answers": []},
    ]
    path = write_text_file(
        tmp_path / "a.json", json.dumps({"data": [{"paragraphs": [{"context": "5", "qas": qas}]}]})
    )
    assert [(example.id, example.answers) for example in read_examples(path)] == [
        ("7", ("5",)),
        ("1", ()),
    ]


def test_column_mapping_overrides_aliases(tmp_path):
    path = write_text_file(tmp_path / "a.tsv", 'Text\tQ\tA\n"Yes," he said\tWho?\the\n')
    (example,) = read_examples(
        path, ReadOptions(columns={"context": "text", "question": "Q", "answer": "A"})
    )
    assert (example.context, example.answers) == ('"Yes," he said', ("he",))


def test_csv_skips_spaces_after_delimiters_and_totals_row(tmp_path, caplog):
    text = 'id, context, question, answer\n1, "One, two", Which?, two\nTotal, , , 1\n'
    (example,) = read_examples(write_text_file(tmp_path / "a.csv", text))
    assert (example.context, example.question, example.answers) == ("One, two", "Which?", ("two",))
    assert "line 3: skipped" in caplog.text


def test_duplicate_id_requires_identical_record(tmp_path):
    assert read_examples(write_jsonl(tmp_path / "a.jsonl", EXAMPLES + EXAMPLES[:1])) == EXAMPLES
    with pytest.raises(UserError, match="'a' is used for two"):
        read_examples(
            write_jsonl(tmp_path / "a.jsonl", [*EXAMPLES, replace(EXAMPLES[0], question="?")])
        )


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.json", b'{"data": [\n{"title": }', "line 2, column 11: invalid JSON"),
        ("a.json", b"[" * 100_000, "invalid JSON"),
        (
            "a.json",
            b'{"data": [{"paragraphs": [{"context": "c"}]}]}',
            "paragraphs[0]: expected a list",
        ),
        (
            "a.jsonl",
            b'{"context": "c", "question": "q"}\n{"context": "c"}',
            "line 2: no 'question'",
        ),
        ("a.csv", "context,question\nZoë,q".encode("cp1252"), "line 2: not UTF-8"),
        ("a.csv", "context,question\nc,q".encode("utf-16"), "line 1: not UTF-8"),
        ("a.csv", b"text,question\nc,q", "no 'context' column"),
        ("a.csv", b"context,question,answer\nOne, two,Which?,two", "line 2: 4 cells"),
        ("a.csv", b'context,question\n"open,q\nc,q', "line 2: invalid quoting"),
        ("a.csv", b"context,question,Question\nc,q,r", "two columns"),
        ("a.csv", b"context,question\n", "no questions"),
        ("a.csv", b" \n", "empty"),
        ("a.json.gz", b"plain", "Not a gzipped file"),
        ("a.parquet", b"plain", "not a readable Parquet"),
        ("a.xlsx", b"PK", "not a readable workbook"),
        ("a.docx", b"PK", "unsupported file type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_is_one_line_with_location(
    name, content, expected_message, tmp_path, run_cli
):
    (tmp_path / name).write_bytes(content)
    result = run_cli("inspect", tmp_path / name)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert name in result.err
    assert expected_message in result.err


def test_input_over_size_limit_is_rejected(tmp_path, monkeypatch):
    path = write_jsonl(tmp_path / "a.jsonl.gz", [make_example("Q?", "a" * (MAX_CONTEXT_CHARS + 1))])
    with pytest.raises(UserError, match="context is over the limit"):
        read_examples(path)
    monkeypatch.setattr(file_io, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(UserError, match="larger than the limit"):
        read_examples(path)


def test_inspect_counts_and_shows_each_issue(tmp_path, run_cli):
    rows = (
        "a red fox,Which?,red,2",
        "a red fox,Which?,fox,4",
        "a red fox,Which?,hen,0",
        ",Which?,red,",
        "a,Why?,,",
    )
    path = write_text_file(
        tmp_path / "a.csv", "\n".join(["context,question,answer,answer_start", *rows])
    )
    statistics = run_cli("inspect", path, "--blank-answers", "unanswerable", "--json").json
    counts = [
        statistics[name] for name in ("questions", "repaired", "unaligned", "empty", "unanswerable")
    ]
    assert counts == [5, 1, 1, 1, 1]
    assert statistics["examples"]["repaired"][0]["found"] == 6
    assert "hen" in run_cli("inspect", path).out


@pytest.mark.parametrize(
    ("name", "question_count"),
    [
        ("other/covid-qa.json.gz", 1380),
        ("other/xquad-de.json.gz", 1190),
        ("other/mrqa-squad-dev.jsonl.gz", 10507),
        ("triviaqa/verified-wikipedia-dev.json.gz", 297),
    ],
)
def test_public_files_parse_and_align_completely(name, question_count, public_data, run_cli):
    statistics = run_cli("inspect", public_data / name, "--json").json
    assert (statistics["questions"], statistics["unaligned"]) == (question_count, 0)


def test_mrqa_span_without_article_is_not_repaired(tmp_path, run_cli):
    detected_answers = [{"text": "The heron", "char_spans": [[6, 10], [19, 23]]}]
    question = {
        "qid": "1",
        "question": "Who?",
        "answers": ["The heron"],
        "detected_answers": detected_answers,
    }
    line = {"context": "A wet heron saw no heron. The heron left.", "qas": [question]}
    path = write_text_file(tmp_path / "m.jsonl", json.dumps(line))
    assert run_cli("inspect", path, "--json").json["repaired"] == 0
    assert [mention.start for mention in read_examples(path)[0].mentions] == [6, 19]
