"""Chinese, Japanese, Korean and Thai: tokenization, scoring and unreachable answers."""

import json
import shutil

import pytest

import harness
from harness.data.corpus import Corpus
from harness.data.corpus_writer import write_corpus
from tests.helpers.batches import make_example
from tests.helpers.files import write_jsonl, write_text_file

CHINESE = make_example("谁修了水渠？", "周明远于1921年修了水渠。", "周明远", "zh")
JAPANESE = make_example(
    "誰が建てた？", "灯台はミナトさんがコーヒー農園に建てた。", "ミナトさん", "ja"
)
KOREAN = make_example("누가 지었나?", "등대는 서하람이 지었다.", "서하람", "ko")
THAI = make_example("ใครสร้าง", "มะลิสร้างประภาคารที่เกาะ", "มะลิ", "th")
GERMAN = make_example("Was?", "Sie baute „die Mühle“ am Fluss.", "„die Mühle“", "de")


def list_context_tokens(directory, example, **options):
    write_corpus(directory, [example], "blank:xx", 1, **options)
    corpus = Corpus(directory)
    tokens = corpus.get_tokens(corpus.windows["text"][0])
    return [example.context[token["start"] : token["end"]] for token in tokens]


@pytest.mark.parametrize(
    ("example", "expected_tokens"),
    [
        (CHINESE, "周 明 远 于 1921 年 修 了 水 渠 。"),
        (JAPANESE, "灯 台 は ミ ナ ト さ ん が コ ー ヒ ー 農 園 に 建 て た 。"),
        (KOREAN, "등 대 는 서 하 람 이 지 었 다 ."),
        (THAI, "ม ะ ลิ ส ร้ า ง ป ร ะ ภ า ค า ร ที่ เ ก า ะ"),
        (
            make_example("Q?", "They called the new state 大元 then"),
            "They called the new state 大元 then",
        ),
    ],
    ids=["zh", "ja", "ko", "th", "en"],
)
def test_context_in_these_scripts_has_character_tokens(example, expected_tokens, tmp_path):
    assert list_context_tokens(tmp_path, example) == expected_tokens.split()


@pytest.mark.parametrize(
    ("example", "prediction", "options", "expected"),
    [
        (CHINESE, "“周明远”", [], (100, 100, "MLQA (zh)")),
        (CHINESE, "周明远于1921", [], (0, 75, "MLQA (zh)")),
        (CHINESE, "周明远于1921", ["--rules", "squad"], (0, 0, "SQuAD 1.1")),
        (JAPANESE, "ミナト", [], (0, 75, "MLQA (by character)")),
        (KOREAN, "서하람이", [], (0, 600 / 7, "MLQA (by character)")),
        (THAI, "มะลิสร้", [], (0, 75, "MLQA (by character)")),
        (GERMAN, "Mühle", [], (0, 0, "SQuAD 1.1")),
        (GERMAN, "Mühle", ["--rules", "mlqa-de"], (100, 100, "MLQA (de)")),
    ],
)
def test_score_applies_and_names_the_rules(
    example, prediction, options, expected, run_cli, tmp_path
):
    gold_path = write_jsonl(tmp_path / "gold.jsonl", [example])
    predictions_path = write_text_file(tmp_path / "p.json", json.dumps({example.id: prediction}))
    scores = run_cli("score", gold_path, predictions_path, *options, "--json").json
    assert (scores["exact_match"], scores["f1"], scores["rules"]) == pytest.approx(expected)


def test_run_predicts_inside_words_and_an_earlier_checkpoint_does_not(
    run_tiny_study, run_cli, store, tmp_path, caplog
):
    examples = [
        make_example("누가 지었나?", f"{place} 등대는 {name}이 지었다.", name, f"{place}{name}")
        for place in ("남포", "동해", "서산", "북항")
        for name in ("서하람", "윤가온", "문다솔")
    ]
    examples += [
        make_example("What?", "It is a lighthouse.", "light", "inside"),
        make_example("What?", "It is " + "very " * 40 + "old.", "very " * 40 + "old", "long"),
    ]
    path = write_jsonl(tmp_path / "lighthouses.jsonl", examples)
    settings = {"pipeline": "blank:xx", "min_steps": 25, "learning_rate": 0.03, "excerpts": 0}
    (run,) = run_tiny_study(reader="bidaf", dataset=str(path), dev=path, set=settings).runs
    assert run.scores["exact_match"] == pytest.approx(100 * 12 / 14)
    assert "1 questions cannot be answered exactly: their answers start or end" in caplog.text
    assert "1 questions cannot be answered exactly: their answers are longer" in caplog.text

    (row,) = run_cli("evaluate", run.id, path, "--json").json["results"]
    assert (row["f1"], row["rules"]) == (run.scores["f1"], "SQuAD 1.1 and MLQA (by character)")

    with store.get_finished_run(run.id).open_artifact("checkpoint") as directory:
        checkpoint = shutil.copytree(directory, tmp_path / "checkpoint")
    assert (
        harness.load(checkpoint).answer(examples[0].question, examples[0].context).text == "서하람"
    )
    metadata = json.loads((checkpoint / "checkpoint.json").read_text())
    del metadata["character_tokens"]
    (checkpoint / "checkpoint.json").write_text(json.dumps(metadata))
    answer = harness.load(checkpoint).answer("누가 지었나?", "서하람이")
    assert (answer.text, answer.alternatives) == ("서하람이", ())
