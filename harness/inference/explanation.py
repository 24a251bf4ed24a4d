"""Collects a reader's attention maps and lexical gate values for `harness explain`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from harness.data.corpus import Corpus
from harness.data.examples import Example
from harness.data.preprocessing.alignment import Span, align_answers
from harness.evaluation.candidates import NBestPrediction
from harness.inference.engine import InferenceEngine
from harness.inference.predictor import LoadedCheckpoint, create_temporary_corpus
from readers import Text
from readers.layers.attention import record_attention
from readers.layers.embedding import LexicalGate


@dataclass(frozen=True)
class DisplayToken:
    """A token, and whether it overlaps the predicted span or a gold span."""

    text: str
    trailing_whitespace: str
    is_predicted: bool
    is_gold: bool


@dataclass(frozen=True)
class Explanation:
    """One prediction. For a long context, `passage` is the window with the predicted answer."""

    example: Example
    answer: str
    confidence: float
    passage: list[DisplayToken]
    question: list[DisplayToken]
    attention: list[np.ndarray]  # for each hop, [passage tokens, question tokens]; rows sum to 1
    gates: list[np.ndarray]  # the passage's and the question's mean gate value, each [tokens]


def _overlaps_any(span: Span, other_spans: Sequence[Span]) -> bool:
    start, end = span
    return any(other_start < end and start < other_end for other_start, other_end in other_spans)


def _create_display_tokens(
    text: Text,
    *,
    window_offset: int = 0,
    predicted_spans: Sequence[Span] = (),
    gold_spans: Sequence[Span] = (),
) -> list[DisplayToken]:
    """Returns the tokens of the first row of `text`. The spans are offsets in the full context."""
    string = text.strings[0]
    token_spans = text.offsets[0].tolist()
    next_starts = [start for start, _ in token_spans[1:]] + [len(string)]
    tokens = []
    for (start, end), next_start in zip(token_spans, next_starts, strict=True):
        context_span = window_offset + start, window_offset + end
        tokens.append(
            DisplayToken(
                text=string[start:end],
                trailing_whitespace=string[end:next_start],
                is_predicted=_overlaps_any(context_span, predicted_spans),
                is_gold=_overlaps_any(context_span, gold_spans),
            )
        )
    return tokens


@contextmanager
def _record_gates(reader: nn.Module) -> Iterator[list[Tensor]]:
    """Yields a list that collects the gate [batch, time, units] of each `LexicalGate` call."""
    gates: list[Tensor] = []

    def record_gate(layer: LexicalGate, inputs: tuple[Tensor, ...], output: Any) -> None:
        gates.append(layer.compute_gate(inputs[0]).float())

    with ExitStack() as hooks:
        for layer in reader.modules():
            if isinstance(layer, LexicalGate):
                hooks.enter_context(layer.register_forward_hook(record_gate))
        yield gates


def _find_window(corpus: Corpus, question_index: int, context_offset: int) -> int:
    """Returns the question's last window that starts by `context_offset`, or else its first."""
    window_indices = corpus.get_window_indices(np.array([question_index]))
    window_offsets = corpus.windows["offset"][window_indices]
    position = window_offsets.searchsorted(context_offset, "right") - 1
    return int(window_indices[max(position, 0)])


def _explain_prediction(
    engine: InferenceEngine,
    *,
    question_index: int,
    example: Example,
    prediction: NBestPrediction,
    threshold: float,
) -> Explanation:
    corpus = engine.collator.corpus
    candidate = prediction.get_best_candidate(threshold)
    window_index = _find_window(corpus, question_index, candidate.start if candidate else 0)
    window_indices = np.array([window_index])
    batch = engine.collator.collate(window_indices)
    with record_attention() as attention_maps, _record_gates(engine.reader) as gates:
        engine.compute_span_logits(window_indices)
    return Explanation(
        example=example,
        answer=candidate.text if candidate else "",
        confidence=candidate.confidence if candidate else prediction.no_answer_probability,
        passage=_create_display_tokens(
            batch.passage,
            window_offset=int(corpus.windows["offset"][window_index]),
            predicted_spans=[(candidate.start, candidate.end)] if candidate else [],
            gold_spans=align_answers(example).spans,
        ),
        question=_create_display_tokens(batch.question),
        attention=[weights[0].cpu().numpy() for weights in attention_maps],
        gates=[gate[0].mean(-1).cpu().numpy() for gate in gates],
    )


def explain_predictions(
    checkpoint: LoadedCheckpoint, examples: Sequence[Example]
) -> list[Explanation]:
    """Returns an explanation of the prediction of `checkpoint` for each non-empty example."""
    examples = [example for example in examples if not example.is_empty]
    with create_temporary_corpus(
        examples, checkpoint.settings, character_tokens=checkpoint.metadata.character_tokens
    ) as corpus:
        engine = checkpoint.create_engine(corpus)
        predictions = checkpoint.predict_corpus(corpus)
        return [
            _explain_prediction(
                engine,
                question_index=index,
                example=example,
                prediction=prediction,
                threshold=checkpoint.metadata.threshold,
            )
            for index, (example, prediction) in enumerate(zip(examples, predictions, strict=True))
        ]
