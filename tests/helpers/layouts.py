"""Writes questions and predictions in every supported layout and container, as users' tools do.

A question is a dict with `id`, `context`, `question`, and `spans`, a list of texts and offsets.
"""

import gzip
import json

import numpy as np
import pandas as pd


def create_question(id_, context, question, *answers):
    spans = [(answer, context.index(answer)) for answer in answers]
    return {"id": id_, "context": context, "question": question, "spans": spans}


def _get_inputs(question):
    return {name: question[name] for name in ("id", "context", "question")}


def _get_texts(question):
    return [text for text, _ in question["spans"]]


def _get_starts(question):
    return [start for _, start in question["spans"]]


def _get_span_objects(question):
    return [
        {"start": start, "end": start + len(text), "text": text, "labels": ["Answer"]}
        for text, start in question["spans"]
    ]


def _create_nested_rows(question):
    answers = {"text": _get_texts(question), "answer_start": _get_starts(question)}
    return [_get_inputs(question) | {"answers": answers}]


def _create_printed_array_rows(question):
    answers = {
        "text": np.array(_get_texts(question), dtype=object),
        "answer_start": np.array(_get_starts(question), dtype=np.int32),
    }
    return [_get_inputs(question) | {"answers": str(answers)}]


def _create_list_cell_rows(format_list):
    return lambda question: [
        _get_inputs(question)
        | {
            "answers.text": format_list(_get_texts(question)),
            "answers.answer_start": format_list(_get_starts(question)),
        }
    ]


def _create_span_cell_rows(question):
    return [_get_inputs(question) | {"answer": json.dumps(_get_span_objects(question))}]


def _create_row_for_each_answer(question):
    return [
        _get_inputs(question) | {"text": text, "answerStart": start, "is_impossible": not text}
        for text, start in question["spans"] or [("", "")]
    ]


def _create_numbered_column_rows(question):
    row = _get_inputs(question)
    spans = [*(question["spans"] or [("CANNOTANSWER", "")]), ("", ""), ("", "")]
    for number, (text, start) in enumerate(spans[:3], 1):
        row |= {f"Answer {number}": text, f"Answer {number} start": str(start)}
    return [row]


ROW_LAYOUTS = {
    "nested": _create_nested_rows,
    "printed-arrays": _create_printed_array_rows,
    "json-lists": _create_list_cell_rows(json.dumps),
    "python-lists": _create_list_cell_rows(repr),
    "numpy-lists": _create_list_cell_rows(lambda values: str(np.array(values, dtype=object))),
    "span-cells": _create_span_cell_rows,
    "row-per-answer": _create_row_for_each_answer,
    "numbered-columns": _create_numbered_column_rows,
}


def _write_parquet(frame, path):
    frame.replace({"answerStart": {"": None}}).to_parquet(path, index=False)


def _write_json(**options):
    return lambda frame, path: frame.to_json(path, **options)


def _write_shards(file_name):
    def write(frame, directory):
        directory.mkdir()
        (directory / "_SUCCESS").touch()
        shard_size = max(2, len(frame) // 4)
        for index, start in enumerate(range(0, len(frame), shard_size), 9):
            CONTAINERS[file_name](
                frame[start : start + shard_size], directory / f"{index}-{file_name}"
            )

    return write


CONTAINERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": _write_parquet,
    "a.jsonl": _write_json(orient="records", lines=True),
    **{
        f"{orient}.json": _write_json(orient=orient)
        for orient in ("columns", "records", "index", "split", "table")
    },
    "lists.json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("list"))),
    "parquet-shards": _write_shards("a.parquet"),
    "jsonl-shards": _write_shards("a.jsonl"),
}


def write_rows(directory, container, rows):
    """Writes the dicts `rows` in `directory`, as `container`, and returns the path."""
    CONTAINERS[container](pd.DataFrame(rows, dtype=object), directory / container)
    return directory / container


def _create_paragraph(question, as_list):
    answers = [{"text": text, "answer_start": start} for text, start in question["spans"]]
    record = {"id": question["id"], "question": question["question"], "answers": answers}
    return {"context": question["context"], "qas": [record] if as_list else record}


def _create_label_studio_task(question):
    results = [{"type": "labels", "value": span} for span in _get_span_objects(question)]
    cancelled_result = {"value": {"start": 0, "end": 1, "text": "?"}}
    return {
        "id": question["id"],
        "data": {
            "text": question["context"],
            "question": question["question"],
            "is_impossible": not results,
        },
        "annotations": [{"was_cancelled": True, "result": [cancelled_result]}, {"result": results}],
    }


DOCUMENT_LAYOUTS = {
    "squad": lambda questions: {
        "data": [{"paragraphs": [_create_paragraph(question, True) for question in questions]}]
    },
    "lone-objects": lambda questions: {
        "data": [{"paragraphs": _create_paragraph(question, False)} for question in questions]
    },
    "paragraphs": lambda questions: [_create_paragraph(question, True) for question in questions],
    "label-studio": lambda questions: list(map(_create_label_studio_task, questions)),
}


def write_questions(directory, layout, container, questions):
    """Writes `questions` in `directory`, and returns the path. A document is always JSON."""
    if layout in ROW_LAYOUTS:
        rows = [row for question in questions for row in ROW_LAYOUTS[layout](question)]
        return write_rows(directory, container, rows)
    document = DOCUMENT_LAYOUTS[layout](questions)
    if container == "a.jsonl":
        content = "\n".join(map(json.dumps, document if isinstance(document, list) else [document]))
    else:
        content = json.dumps(document, indent=1)
    path = directory / container
    path.write_bytes(gzip.compress(content.encode()) if path.suffix == ".gz" else content.encode())
    return path


FILE_KINDS = [
    *((layout, container) for layout in ROW_LAYOUTS for container in CONTAINERS),
    *((layout, container) for layout in DOCUMENT_LAYOUTS for container in ("a.json.gz", "a.jsonl")),
]
