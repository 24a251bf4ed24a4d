"""Seeded properties of every layout and container."""

import io
import json
import random
import zipfile
from contextlib import suppress

import pytest

from harness.data.examples import AnswerMention, Example
from harness.data.formats.options import DEFAULT_READ_OPTIONS
from harness.data.formats.predictions import read_predictions
from harness.data.formats.registry import read_examples
from harness.data.inspection import inspect_file
from harness.errors import UserError
from tests.helpers.layouts import (
    CONTAINERS,
    DOCUMENT_LAYOUTS,
    FILE_KINDS,
    create_question,
    write_questions,
    write_rows,
)

WORDS = [
    *("kiln", "Zoë", "NA", "null", "007", "1.50", "1e5", "True", "it's", '"so"', "a,b", "c;d"),
    *("[1]", "{x}", "back\\slash", "tab\tbed", "line\nbreak", "no\u00a0break", "🙂", "石桥", "|"),
]
INVALID_VALUES = [None, True, -1, 1.5, 10**400, "", "x", "['x", [], [[]], [None], {}, {"text": {}}]


def generate_questions(seed):
    rng = random.Random(seed)
    questions = []
    for index in range(6):
        words = rng.sample(WORDS, 8)
        answers = rng.sample(words, 1 + rng.randrange(3) if index != 3 else 0)
        question = " ".join(rng.sample(WORDS, 3))
        questions.append(create_question(f"0{index}", f" {' '.join(words)}. ", question, *answers))
    return questions


def create_expected_example(question):
    mentions = tuple(AnswerMention(*span) for span in question["spans"])
    answers = tuple(mention.text for mention in mentions)
    return Example(question["id"], question["question"], question["context"], answers, mentions)


@pytest.mark.parametrize(("layout", "container"), FILE_KINDS)
def test_every_layout_and_container_gives_the_same_examples(layout, container, tmp_path):
    questions = generate_questions(f"{layout} {container}")
    path = write_questions(tmp_path, layout, container, questions)
    assert read_examples(path) == list(map(create_expected_example, questions))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("is_n_best", [False, True])
def test_every_container_gives_the_same_predictions(container, is_n_best, tmp_path):
    examples = list(map(create_expected_example, generate_questions(container)))
    expected = {example.id: "".join(example.answers[:1]) for example in examples}
    rows = [
        {
            "qid": id_,
            "answer": "gold",
            "pred": [{"text": text}, {"text": "x"}] if is_n_best else text,
        }
        for id_, text in expected.items()
    ]
    assert read_predictions(write_rows(tmp_path, container, rows), examples, {}) == expected


def read_as_gold_and_as_predictions(path):
    """Returns how many of the two readings raised `UserError`. Any other exception propagates."""
    error_count = 2
    with suppress(UserError):
        inspect_file(path, DEFAULT_READ_OPTIONS)
        error_count -= 1
    with suppress(UserError):
        read_predictions(path, [], {"prediction": "question"})
        error_count -= 1
    return error_count


def damage_bytes(content, rng):
    start = rng.randrange(len(content))
    end = start + rng.randrange(1, 9)
    return rng.choice(
        [
            content[:start],
            content[:start] + content[end:],
            content[:start] + rng.randbytes(1) + content[start + 1 :],
            content[:start] + rng.choice([b'"', b"[", b",", b"\0", b"\n", b"9"]) + content[start:],
        ]
    )


@pytest.mark.parametrize("container", CONTAINERS)
def test_damaged_or_truncated_file_raises_only_user_errors(container, tmp_path):
    rng = random.Random(container)
    path = write_questions(tmp_path, "printed-arrays", container, generate_questions(0))
    damaged_path = next(path.glob("9-*")) if path.is_dir() else path
    content = damaged_path.read_bytes()
    error_count = 0
    for _ in range(30):
        damaged_path.write_bytes(damage_bytes(content, rng))
        error_count += read_as_gold_and_as_predictions(path)
    assert error_count > 0


def test_workbook_with_damaged_xml_raises_only_user_errors(tmp_path):
    rng = random.Random(0)
    path = write_questions(tmp_path, "row-per-answer", "a.xlsx", generate_questions(0))
    error_count = 0
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as original:
        members = {name: original.read(name) for name in original.namelist()}
    for damaged_name in [name for name in members if "theme" not in name] * 10:
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(
                    name, damage_bytes(content, rng) if name == damaged_name else content
                )
        error_count += read_as_gold_and_as_predictions(path)
    assert error_count > 0


def iter_replacements(value, rng):
    """Yields copies of `value` in which one nested value is replaced, or one key is removed."""
    yield from rng.sample(INVALID_VALUES, 3)
    if isinstance(value, dict):
        for key, child in value.items():
            yield {name: value[name] for name in value if name != key}
            yield from (value | {key: other} for other in iter_replacements(child, rng))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in iter_replacements(value[0], rng))


@pytest.mark.parametrize("layout", [*DOCUMENT_LAYOUTS, "mrqa", "triviaqa", "split"])
def test_value_of_the_wrong_type_raises_only_user_errors(layout, tmp_path):
    detected_answers = [{"text": "c", "char_spans": [[0, 0]]}]
    mrqa_question = {"qid": "1", "question": "q", "answers": ["c"]}
    triviaqa_record = {
        "QuestionId": "1",
        "Question": "q",
        "Answer": {"NormalizedAliases": ["c"]},
        "EntityPages": [{"Filename": "c.txt"}],
    }
    documents = {
        "mrqa": {"context": "c", "qas": [mrqa_question | {"detected_answers": detected_answers}]},
        "triviaqa": {"Data": [triviaqa_record], "Domain": "Web"},
        "split": {"columns": ["id", "context", "question", "answer"], "data": [[1, "c", "q", "c"]]},
    }
    document = documents.get(layout) or DOCUMENT_LAYOUTS[layout](generate_questions(0)[:2])
    path = tmp_path / "a.json"
    error_count = 0
    for replacement in iter_replacements(document, random.Random(layout)):
        path.write_text(json.dumps(replacement))
        error_count += read_as_gold_and_as_predictions(path)
    assert error_count > 0
