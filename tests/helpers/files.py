"""Writes examples in each format, with the libraries that users write them with."""

import csv
import gzip
import io
import json
import random
import tarfile


def to_flat_record(example):
    answers = {
        "text": [mention.text for mention in example.mentions],
        "answer_start": [mention.start for mention in example.mentions],
    }
    fields = {"id": example.id, "title": example.article, "context": example.context}
    return fields | {"question": example.question, "answers": answers}


def write_text_file(path, text, encoding="utf-8"):
    content = text.encode(encoding)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def write_jsonl(path, examples):
    return write_text_file(
        path, "".join(json.dumps(to_flat_record(example)) + "\n" for example in examples)
    )


def format_squad_json(examples):
    def create_article(example):
        answers = [{"text": text, "answer_start": start} for text, start in example.mentions]
        questions = [{"id": example.id, "question": example.question, "answers": answers}]
        paragraph = {"context": example.context, "qas": questions}
        return {"title": example.article, "paragraphs": [paragraph]}

    articles = [create_article(example) for example in examples]
    return json.dumps({"data": articles}, ensure_ascii=False, indent=1)


def format_table(
    examples, delimiter=",", header=("id", "title", "context", "question", "answer", "answer_start")
):
    buffer = io.StringIO()
    rows = [
        [example.id, example.article, example.context, example.question, *example.mentions[0]]
        for example in examples
    ]
    csv.writer(buffer, delimiter=delimiter).writerows([header, *rows])
    return buffer.getvalue()


def _generate_triviaqa_files(train_question_count, word_count):
    """Returns the text of each file. A question has two documents; the second has its answer."""
    rng = random.Random(0)
    vocabulary = [f"w{index}" for index in range(2000)]
    files = {}
    for domain, documents_key in ("Wikipedia", "EntityPages"), ("Web", "SearchResults"):
        prefix = domain.lower()
        for split, question_count in ("train", train_question_count), ("dev", 4):
            records = []
            for index in range(question_count):
                question_id = f"{split}{index}"
                answer_sentence = f"The river near {question_id} is the Blue-Ouse{index}."
                documents = []
                for document_index, has_answer in enumerate([False, True]):
                    words = rng.choices(vocabulary, k=word_count)
                    words[rng.randrange(word_count)] = answer_sentence if has_answer else ""
                    file_name = f"{question_id}_{document_index}.txt"
                    files[f"evidence/{prefix}/{file_name}"] = " ".join(words)
                    documents.append({"Filename": file_name, "DocPartOfVerifiedEval": has_answer})
                records.append(
                    {
                        "QuestionId": question_id,
                        "Question": f"Which river is near {question_id}?",
                        "Answer": {"NormalizedAliases": [f"blue ouse{index}"]},
                        "QuestionPartOfVerifiedEval": index < 2,
                        documents_key: documents,
                    }
                )
            files[f"qa/{prefix}-{split}.json"] = json.dumps({"Data": records, "Domain": domain})
        verified_file = {"Data": records, "Domain": domain, "VerifiedEval": True}
        files[f"qa/verified-{prefix}-dev.json"] = json.dumps(verified_file)
    return files


def write_triviaqa(directory, train_question_count, word_count=1500, as_archive=False):
    """Writes both domains in the official layout, and returns the archive or `directory`."""
    files = _generate_triviaqa_files(train_question_count, word_count)
    directory.mkdir(parents=True)
    if as_archive:
        archive_path = directory / "triviaqa-rc.tar.gz"
        with tarfile.open(archive_path, "w:gz", compresslevel=1) as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        return archive_path
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory
