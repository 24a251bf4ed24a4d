"""Timings of each stage, on synthetic text. No test fails because of its duration."""

import numpy as np
import pytest
import torch

from harness.data.datasets.sample import generate_sample_examples
from harness.data.datasets.synthetic import generate_examples
from harness.data.preprocessing.annotation import annotate_texts
from harness.evaluation.confidence_intervals import estimate_difference
from harness.evaluation.metrics import score_predictions
from harness.inference.decoding import DecodingConfig, WindowLogits, decode_spans
from harness.report.builder import build_report
from harness.report.renderers.markdown import render_markdown
from readers.layers.match import MatchLSTM
from readers.layers.matching import MultiPerspectiveMatching
from readers.layers.recurrent import GRU, LSTM
from tests.helpers.batches import collate_all, make_collator
from tests.helpers.records import make_question_set, make_run_record

torch.set_num_threads(1)


@pytest.fixture(scope="module")
def collator(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        return make_collator(generate_examples(24, 140, 0))


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "stock"])
@pytest.mark.parametrize("name", ["GRU", "LSTM", "match-LSTM", "matching"])
def test_layer_forward_and_backward(benchmark, collator, name, fused):
    batch = collate_all(collator)
    p, q = (
        torch.randn(*text.mask.shape, 200, requires_grad=True)
        for text in (batch.passage, batch.question)
    )
    layer, arguments = {
        "GRU": (GRU(200, 100), (p, batch.passage.lengths)),
        "LSTM": (LSTM(200, 100), (p, batch.passage.lengths)),
        "match-LSTM": (MatchLSTM(200, 100), (p, q, batch.passage, batch.question)),
        "matching": (
            MultiPerspectiveMatching(100, 50, ["full", "max", "mean"]),
            (p, q, batch.question),
        ),
    }[name]
    layer.fused = fused
    benchmark.pedantic(lambda: layer(*arguments).sum().backward(), rounds=5, warmup_rounds=1)
    assert p.grad.isfinite().all()


def test_annotating_100_passages(benchmark):
    texts = [example.context for example in generate_sample_examples(0, 100)[::6]]
    arguments = "en_core_web_sm", texts
    annotated = benchmark.pedantic(annotate_texts, arguments, rounds=3, warmup_rounds=1)
    assert len(annotated.lengths) == 100


def test_collating_24_questions(benchmark, collator):
    assert benchmark(collate_all, collator).passage.mask.shape == (24, 140)


def test_decoding_24_questions(benchmark, collator):
    logits = WindowLogits(torch.arange(24), torch.full((24,), 140), torch.randn(24, 2, 2, 140))
    config = DecodingConfig((1, 1.5))
    assert benchmark(decode_spans, collator.corpus, np.arange(24), [logits], config)[0].candidates


def test_scoring_6000_answers(benchmark):
    golds = [example.to_gold_answer() for example in generate_sample_examples(0, 1000)]
    predictions = {gold.id: "fine linen" for gold in golds}
    assert benchmark(score_predictions, golds, predictions).totals["f1"] > 0


def test_estimating_one_interval(benchmark):
    a, b = np.random.default_rng(0).random((2, 5, 10_570))
    assert benchmark(estimate_difference, a, b, np.arange(10_570) // 5).margin > 0


def test_reporting_100_runs(benchmark):
    records = [
        make_run_record(variant, seed, question_count=10_570)
        for variant in "abcdefghijklmnopqrst"
        for seed in range(5)
    ]
    questions = make_question_set(10_570)
    assert "Leaderboard" in benchmark(
        lambda: render_markdown(build_report(records, {questions.id: questions}))
    )
