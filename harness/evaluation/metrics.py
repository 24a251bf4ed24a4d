"""EM and F1 by the official protocols of SQuAD 1.1, SQuAD 2.0, TriviaQA and Adversarial SQuAD."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from harness.data.examples import NO_ANSWER_MARKERS, GoldAnswer
from harness.data.formats.options import ScoringRules
from harness.evaluation.normalization import (
    get_rules_name,
    tokenize_mlqa_answer,
    tokenize_squad_answer,
    tokenize_triviaqa_answer,
)

_ADVERSARIAL_ID_SUFFIX = re.compile(r"-high-conf(-turk\d+)?$")


class ScoringProtocol(StrEnum):
    """An official scorer. The values are stored in records."""

    SQUAD = "SQuAD 1.1"
    SQUAD_2 = "SQuAD 2.0"
    TRIVIAQA = "TriviaQA"
    ADVERSARIAL = "Adversarial SQuAD"


class AnswerScore(NamedTuple):
    """The scores of one prediction, each from 0 to 1."""

    exact_match: float
    f1: float


@dataclass(frozen=True)
class ScoringResult:
    """The scored questions, and their scores from 0 to 1 in the same order."""

    protocol: ScoringProtocol
    rules: str  # the name of the protocol, and of the normalization if it is not the protocol's
    gold_answers: list[GoldAnswer]
    exact_match: list[float]
    f1: list[float]
    totals: dict[str, float]  # percentages: exact_match, f1, and both for each subset by prefix


def detect_scoring_protocol(gold_answers: Sequence[GoldAnswer]) -> ScoringProtocol:
    """Returns the protocol of the data set that `gold_answers` come from."""
    if any(gold.is_distantly_supervised for gold in gold_answers):
        return ScoringProtocol.TRIVIAQA
    if any(not gold.answers for gold in gold_answers):
        return ScoringProtocol.SQUAD_2
    if any(_ADVERSARIAL_ID_SUFFIX.search(gold.id) for gold in gold_answers):
        return ScoringProtocol.ADVERSARIAL
    return ScoringProtocol.SQUAD


def describe_scoring(protocol: ScoringProtocol, gold_answers: Sequence[GoldAnswer]) -> str:
    """Returns the name of `protocol` and of any other rules that `gold_answers` are scored by."""
    rules = {ScoringRules(gold.scoring_rules) for gold in gold_answers}
    other_names = [get_rules_name(other) for other in sorted(rules - {ScoringRules.SQUAD})]
    if other_names and protocol is ScoringProtocol.SQUAD and ScoringRules.SQUAD not in rules:
        return " and ".join(other_names)
    return " and ".join([protocol, *other_names])


def normalize_answer(
    text: str, protocol: ScoringProtocol = ScoringProtocol.SQUAD, rules: str = ScoringRules.SQUAD
) -> tuple[str, ...]:
    """Returns the lowercase tokens of `text`, without punctuation and articles."""
    if rules != ScoringRules.SQUAD:
        return tokenize_mlqa_answer(text, ScoringRules(rules))
    if protocol is ScoringProtocol.TRIVIAQA:
        return tokenize_triviaqa_answer(text)
    return tokenize_squad_answer(text)


def _compute_token_f1(predicted_tokens: Sequence[str], gold_tokens: Sequence[str]) -> float:
    if predicted_tokens == gold_tokens:  # a fast path
        overlap = len(gold_tokens)
    else:
        overlap = (Counter(predicted_tokens) & Counter(gold_tokens)).total()
    if overlap == 0:
        return 0.0
    return 2 * overlap / (len(predicted_tokens) + len(gold_tokens))


def score_answer(
    prediction: str | None,
    answers: Sequence[str],
    protocol: ScoringProtocol,
    rules: str = ScoringRules.SQUAD,
) -> AnswerScore:
    """Returns the EM and F1 of `prediction`, each maximized over the gold `answers`.

    A `prediction` of None is missing, and scores 0. An empty one abstains, and so does one of
    `NO_ANSWER_MARKERS` if there are no `answers`.
    """
    if prediction is None:
        return AnswerScore(0.0, 0.0)
    if not answers and prediction.strip() in NO_ANSWER_MARKERS:
        prediction = ""
    predicted_tokens = normalize_answer(prediction, protocol, rules)
    references = {normalize_answer(answer, protocol, rules) for answer in set(answers)}
    if protocol is ScoringProtocol.SQUAD_2:
        references.discard(())
        if not predicted_tokens or not references:
            is_correct_abstention = not predicted_tokens and not references
            return AnswerScore(float(is_correct_abstention), float(is_correct_abstention))
    f1_scores = [_compute_token_f1(predicted_tokens, reference) for reference in references]
    return AnswerScore(float(predicted_tokens in references), max(f1_scores, default=0.0))


def _compute_totals(scores: Sequence[AnswerScore], prefix: str = "") -> dict[str, float]:
    if not scores:
        return {}
    return {
        f"{prefix}exact_match": 100 * fmean(score.exact_match for score in scores),
        f"{prefix}f1": 100 * fmean(score.f1 for score in scores),
    }


def _select_worst_variants(
    gold_answers: Sequence[GoldAnswer], scores: Mapping[str, AnswerScore]
) -> tuple[list[GoldAnswer], dict[str, AnswerScore]]:
    """Returns each original question, and the score of its adversarial variant of lowest F1."""
    originals = {
        gold.id: gold for gold in gold_answers if not _ADVERSARIAL_ID_SUFFIX.search(gold.id)
    }
    worst_scores: dict[str, AnswerScore] = {}
    for gold in gold_answers:
        if gold.id in originals:
            continue
        original_id = _ADVERSARIAL_ID_SUFFIX.sub("", gold.id)
        originals.setdefault(original_id, gold._replace(id=original_id))
        if original_id not in worst_scores or scores[gold.id].f1 < worst_scores[original_id].f1:
            worst_scores[original_id] = scores[gold.id]
    merged_scores = {**scores, **worst_scores}
    return list(originals.values()), {id_: merged_scores[id_] for id_ in originals}


def score_predictions(
    gold_answers: Sequence[GoldAnswer], predictions: Mapping[str, str]
) -> ScoringResult:
    """Scores `predictions`, answer texts by question id, with the protocol of `gold_answers`.

    A missing prediction scores 0, and an extra one is ignored.
    """
    protocol = detect_scoring_protocol(gold_answers)
    scores = {
        gold.id: score_answer(
            predictions.get(gold.id), gold.answers or (), protocol, gold.scoring_rules
        )
        for gold in gold_answers
    }
    subset_scores = {
        "verified_": [
            score_answer(predictions.get(gold.id), gold.verified_answers, protocol)
            for gold in gold_answers
            if gold.verified_answers
        ]
    }
    if protocol is ScoringProtocol.SQUAD_2:
        subset_scores["answerable_"] = [scores[gold.id] for gold in gold_answers if gold.answers]
        subset_scores["unanswerable_"] = [
            scores[gold.id] for gold in gold_answers if not gold.answers
        ]
    if protocol is ScoringProtocol.ADVERSARIAL:
        subset_scores["original_"] = [
            score for id_, score in scores.items() if not _ADVERSARIAL_ID_SUFFIX.search(id_)
        ]
        gold_answers, scores = _select_worst_variants(gold_answers, scores)

    totals = _compute_totals(list(scores.values()))
    for prefix, subset in subset_scores.items():
        totals |= _compute_totals(subset, prefix)
    return ScoringResult(
        protocol=protocol,
        rules=describe_scoring(protocol, gold_answers),
        gold_answers=list(gold_answers),
        exact_match=[score.exact_match for score in scores.values()],
        f1=[score.f1 for score in scores.values()],
        totals=totals,
    )
