"""A file keeps the fingerprint that 0.7.0 gave it if, and only if, it is read as it was."""

import hashlib
import json
import math

import pytest

from harness.config.settings import Settings
from harness.data.corpus import CORPUS_FORMAT_VERSION
from harness.data.formats.options import ReadOptions
from harness.data.formats.registry import open_labeled_source
from harness.data.preparation import prepare_corpus
from harness.utils.hashing import hash_json

RECORD = {"context": "The north kiln made 1.50 tons.", "question": "What?", "answer": "kiln"}


def open_records(tmp_path, *changes, **options):
    """Returns the source of `RECORD` with each of `changes`, and the hash of the file's bytes."""
    content = "\n".join(json.dumps(RECORD | change) for change in changes).encode()
    (tmp_path / "a.jsonl").write_bytes(content)
    source = open_labeled_source(tmp_path / "a.jsonl", ReadOptions(**options))
    return source, hashlib.sha256(content).hexdigest()[:16]


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({}, {"blank_answers": "skip", "merge_repeats": False, "rules": "squad", "sheet": "A"}),
        ({"answer": {"text": ["kiln"], "answer_start": [3]}, "id": "x"}, {}),
        ({"answer": "{'text': ['kiln'], 'answer_start': [10]}"}, {}),
        ({"answer": []}, {}),
        ({"answer": None}, {"blank_answers": "unanswerable"}),
        ({"is_impossible": True}, {}),
        ({"context": "The north kiln, or 窑, made tiles."}, {}),
    ],
)
def test_file_that_is_read_as_before_keeps_its_fingerprint(change, options, tmp_path):
    source, file_hash = open_records(tmp_path, {}, change, **options)
    assert source.fingerprint == file_hash


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({"answer": "['kiln']"}, {}),
        ({"answer": "[]"}, {}),
        ({"answer": [{"text": "kiln", "start": 10}]}, {}),
        ({"answer": "CANNOTANSWER"}, {}),
        ({"answer": "no"}, {}),
        ({"answer": 7.0}, {}),
        ({"answer2": "north kiln"}, {}),
        ({"answerStart": 10}, {}),
        ({"title": math.nan}, {}),
        ({"answer": math.nan}, {"blank_answers": "unanswerable"}),
        ({"answer": None}, {"blank_answers": "skip"}),
        ({"answer": "north kiln"}, {"merge_repeats": True}),
        ({}, {"rules": "mlqa-en"}),
        ({"context": "가마는 북쪽에 있다.", "answer": "가마"}, {}),
        ({"context": "가마는 북쪽에 있다.", "answer": "가마"}, {"rules": "squad"}),
    ],
)
def test_file_that_is_read_differently_gets_a_new_fingerprint(change, options, tmp_path):
    source, file_hash = open_records(tmp_path, {}, change, **options)
    assert source.fingerprint != file_hash


def test_each_reading_of_a_file_has_its_own_fingerprint(tmp_path):
    changes = {}, {"answer": "['north']"}, {"question": "Why?", "answer": ""}
    fingerprints = [
        open_records(tmp_path, *changes, blank_answers=policy, merge_repeats=merge, rules=rules)[
            0
        ].fingerprint
        for policy in ("skip", "unanswerable")
        for merge in (False, True)
        for rules in (None, "mlqa-de", "characters")
    ]
    assert len(set(fingerprints)) == len(fingerprints)


@pytest.mark.parametrize(("change", "is_reused"), [({"answer_start": 10}, True), ({}, False)])
def test_corpus_with_earlier_repair_counts_is_not_reused(change, is_reused, tmp_path):
    source, file_hash = open_records(tmp_path, change)
    earlier_key = hash_json(CORPUS_FORMAT_VERSION, file_hash, "blank:en", 8, None)
    assert (prepare_corpus(source, Settings(pipeline="blank:en")).name == earlier_key) == is_reused
