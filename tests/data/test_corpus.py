from functools import partial

import pytest

from harness.data.datasets.sample import generate_sample_examples
from harness.data.formats.registry import read_examples
from harness.evaluation.metrics import ScoringProtocol, score_answer, score_predictions
from harness.training.gold_spans import GoldSpanTable
from tests.helpers.batches import collate_all, make_collator, make_corpus, make_example


def get_gold_span_texts(corpus):
    """Returns, for each window, the text of each gold span after rounding it to tokens."""
    table = GoldSpanTable.from_corpus(corpus)
    window_texts = []
    for window_index, text_index in enumerate(corpus.windows["text"]):
        tokens = corpus.get_tokens(text_index)
        text = corpus.get_text(text_index)
        spans = table.spans[table.first_span[window_index] :][: table.span_count[window_index]]
        window_texts.append(
            [text[tokens["start"][first] : tokens["end"][last]] for first, last in spans]
        )
    return window_texts


@pytest.mark.parametrize(
    ("context", "answer"),
    [
        ("In 1854–1855 it was.", "1854"),
        ("The IFN-signature", "IFN"),
        ("a\ufeffcat[1]", "cat"),
        ("\ud800 🙂 x", "x"),
    ],
    ids=ascii,
)
def test_answer_inside_spacy_token_has_exact_token_span(context, answer):
    assert get_gold_span_texts(make_corpus([make_example("Q?", context, answer)])) == [[answer]]


def test_oracle_token_spans_reach_99_8_exact_match_on_squad(public_data):
    examples = read_examples(public_data / "squad/dev-v1.1.json.gz")
    predictions = {}
    for example, texts in zip(examples, get_gold_span_texts(make_corpus(examples)), strict=True):
        score_text = partial(score_answer, answers=example.answers, protocol=ScoringProtocol.SQUAD)
        predictions[example.id] = max(texts, key=score_text)
    gold_answers = [example.to_gold_answer() for example in examples]
    assert score_predictions(gold_answers, predictions).totals["exact_match"] >= 99.8


def test_passages_are_deduplicated():
    corpus = make_corpus(generate_sample_examples(seed=0, passage_count=4))
    assert len(corpus.windows) == 24
    assert len(set(corpus.windows["text"])) == 4


def test_token_features_come_from_spacy():
    example = make_example("Who walks in paris?", "Anna walked in Paris in May.")
    passage = collate_all(make_collator([example], "en_core_web_sm")).passage
    assert passage.exact_match[0, :4].tolist() == [[0, 0, 0], [0, 0, 1], [1, 1, 1], [0, 1, 1]]
    assert passage.term_frequency[0, 2] == pytest.approx(2 / 7, abs=1e-3)
    assert passage.pos[0, 2] == passage.pos[0, 4] != passage.pos[0, 1]
    assert passage.entity[0, 2] == 0
    assert 0 != passage.entity[0, 3] != passage.entity[0, 5]
