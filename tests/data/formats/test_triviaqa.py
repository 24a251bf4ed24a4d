import json
import shutil
from pathlib import Path

import pytest

from harness.data.formats.triviaqa import read_triviaqa_split
from tests.helpers.files import write_triviaqa


def read_dev_examples(root):
    return [
        *read_triviaqa_split(root, "wikipedia", "dev"),
        *read_triviaqa_split(root, "web", "dev"),
    ]


def test_archive_and_directory_give_same_examples(tmp_path):
    archive = write_triviaqa(tmp_path / "a", train_question_count=2, word_count=20, as_archive=True)
    directory = write_triviaqa(tmp_path / "b", train_question_count=2, word_count=20)
    examples = read_dev_examples(archive)
    assert examples == read_dev_examples(directory)
    assert len(examples) == 4 + 8
    verified_ids = [example.id for example in examples if example.verified_answers]
    assert verified_ids == ["dev0", "dev1", "dev0--dev0_1.txt", "dev1--dev1_1.txt"]


def test_both_domains_report_full_and_verified_scores(
    run_tiny_study, store, run_cli, tmp_path, monkeypatch
):
    root = write_triviaqa(tmp_path / "data/triviaqa", 12)
    monkeypatch.setenv("HARNESS_DATA", str(tmp_path / "data"))
    for dataset, domain in ("triviaqa-wiki", "wikipedia"), ("triviaqa-web", "web"):
        (run,) = run_tiny_study(dataset=dataset, set={"windows": 2}).runs
        assert run.data.counts["train_surviving"] == 1
        with store.get_finished_run(run.id).open_artifact("predictions.json") as path:
            assert len(json.loads(path.read_text())) == run.data.counts["dev_questions"]
            assert (
                run_cli("score", root / f"qa/{domain}-dev.json", path, "--json").json["f1"]
                == run.scores["f1"]
            )
            verified_scores = run_cli(
                "score", root / f"qa/verified-{domain}-dev.json", path, "--json"
            ).json
            assert verified_scores["f1"] == run.scores["verified_f1"]
    run_cli("report")
    assert (
        "| Model | Domain | Full EM | Full F1 | Verified EM |"
        in Path("reports/leaderboard.md").read_text()
    )


@pytest.mark.parametrize("dataset", ["triviaqa-wiki", "triviaqa-web"])
def test_official_sample_trains_predicts_and_scores(dataset, public_data, run_tiny_study, run_cli):
    (run,) = run_tiny_study(dataset=dataset).runs
    archive = public_data / "triviaqa/triviaqa-sample.tgz"
    assert run.cost.train_questions
    assert "not the whole" in run.data.note
    assert run_cli("predict", run.id, archive, "--out", "p.json").status == 0
    scores = run_cli("score", archive, "p.json", "--json").json
    assert (scores["rules"], scores["missing"]) == ("TriviaQA", 0)


@pytest.mark.parametrize("as_archive", [False, True])
def test_document_is_found_in_another_letter_case_and_unicode_form(as_archive, tmp_path):
    stored_texts = {
        "Cafe\u0301.txt": "decomposed",
        "CAFE\u0301.txt": "capitals",
        "Alps.txt": "alps",
    }
    record = {"QuestionId": "q", "Question": "Q?", "Answer": {"NormalizedAliases": ["alps"]}}
    record["EntityPages"] = [{"Filename": name} for name in ("Caf\u00e9.txt", "ALPS.txt")]
    root = tmp_path / "triviaqa"
    (root / "qa").mkdir(parents=True)
    (root / "qa/wikipedia-dev.json").write_text(json.dumps({"Data": [record]}))
    (root / "evidence/wikipedia").mkdir(parents=True)
    for name, text in reversed(stored_texts.items()):
        (root / "evidence/wikipedia" / name).write_text(text)
    if as_archive:
        root = Path(shutil.make_archive(root, "gztar", root))
    (example,) = read_triviaqa_split(root, "wikipedia", "dev")
    assert example.context == "decomposed\n\nalps"
