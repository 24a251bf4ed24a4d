"""The question files of TriviaQA (Joshi et al. 2017).

A Wikipedia question is one example over all its documents. A web question is one example for each.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import ijson

from harness.data.examples import Example
from harness.data.formats.file_io import open_binary
from harness.data.formats.triviaqa_evidence import (
    EvidenceLoader,
    create_directory_loader,
    open_evidence,
)
from harness.errors import UserError

TRIVIAQA_DOMAINS = "wikipedia", "web"
# The evidence subdirectory of the documents that a record lists under each key.
_DOCUMENT_DIRECTORIES = {"EntityPages": "wikipedia", "SearchResults": "web"}


def _load_empty_document(name: str) -> str:
    """An `EvidenceLoader` for when only the questions and answers are needed or available."""
    return ""


def _parse_answers(record: Any) -> tuple[str, ...] | None:
    answer = record.get("Answer")
    if not answer:
        return None
    return tuple(map(str, (*answer["NormalizedAliases"], *answer.get("HumanAnswers", ())))) or None


def _parse_documents(record: Any, verified_only: bool) -> dict[str, str]:
    """Returns the file name of each of the record's documents, by its name in the evidence."""
    return {
        f"{directory}/{page['Filename']}": page["Filename"]
        for key, directory in _DOCUMENT_DIRECTORIES.items()
        for page in record.get(key, ())
        if not verified_only or page["DocPartOfVerifiedEval"]
    }


def _iter_examples(
    records: Iterable[Any],
    path: Path,
    *,
    is_web: bool,
    verified_only: bool,
    load_document: EvidenceLoader,
) -> Iterator[Example]:
    for index, record in enumerate(records):
        try:
            if verified_only and not record["QuestionPartOfVerifiedEval"]:
                continue
            question_id = str(record["QuestionId"])
            answers = _parse_answers(record)
            file_names = _parse_documents(record, verified_only=verified_only and is_web)
            question = str(record["Question"])
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path}, Data[{index}]: not a TriviaQA record ({error!r})") from error
        if is_web:
            documents_by_id = {
                f"{question_id}--{file_name}": [name] for name, file_name in file_names.items()
            }
        else:
            documents_by_id = {question_id: list(file_names)}
        for example_id, document_names in documents_by_id.items():
            texts = [load_document(name) for name in document_names]
            yield Example(
                id=example_id,
                question=question,
                context="\n\n".join(text for text in texts if text),
                answers=answers,
                article=question_id,
                is_distantly_supervised=True,
            )


def read_triviaqa_file(document: dict[str, Any], path: Path) -> Iterator[Example]:
    """Returns the examples of `document`, the parsed question file at `path`.

    Their contexts are empty unless `path` is inside an extracted TriviaQA directory.
    """
    if not isinstance(document["Data"], list | None):
        raise UserError(f"{path}: expected a list of TriviaQA records under 'Data'")
    root = path.resolve().parent.parent
    load_document: EvidenceLoader = _load_empty_document
    if (root / "evidence").is_dir():
        load_document = create_directory_loader(root)
    return _iter_examples(
        document["Data"] or (),
        path,
        is_web=document.get("Domain") == "Web",
        verified_only=bool(document.get("VerifiedEval")),
        load_document=load_document,
    )


def _stream_records(path: Path) -> Iterator[Any]:
    with open_binary(path) as stream:
        try:
            yield from ijson.items(stream, "Data.item")
        except ijson.JSONError as error:
            raise UserError(f"{path}: invalid JSON ({str(error).splitlines()[0]})") from error


def _read_verified_answers(path: Path, is_web: bool) -> dict[str, tuple[str, ...] | None]:
    if not path.exists():
        return {}
    examples = _iter_examples(
        _stream_records(path),
        path,
        is_web=is_web,
        verified_only=True,
        load_document=_load_empty_document,
    )
    return {example.id: example.answers for example in examples}


def read_triviaqa_split(root: Path, domain: str, split: str) -> Iterator[Example]:
    """Streams the `split` ("train" or "dev") of `domain` from the archive or directory `root`.

    The examples of the verified subset have `verified_answers`.
    """
    is_web = domain == "web"
    with open_evidence(root) as (question_directory, load_document):
        path = question_directory / f"{domain}-{split}.json"
        if not path.exists():
            raise UserError(f"{root}: qa/{path.name} is missing")
        verified_answers = _read_verified_answers(path.with_name(f"verified-{path.name}"), is_web)
        examples = _iter_examples(
            _stream_records(path),
            path,
            is_web=is_web,
            verified_only=False,
            load_document=load_document,
        )
        for example in examples:
            yield replace(example, verified_answers=verified_answers.get(example.id))
