"""The output of `harness predict`."""

from collections.abc import Iterable

from harness.report.document import Table, create_numeric_column
lazy from harness.evaluation.candidates import SpanCandidate
lazy from harness.inference.predictor import Answer


def build_answer_table(
    label_heading: str, answers: Iterable[tuple[str, Answer | SpanCandidate]]
) -> Table:
    """Returns a row for each label and answer in `answers`. Offsets are in characters."""
    rows = [
        [
            label,
            answer.text or "(no answer)",
            f"{answer.start}:{answer.end}",
            f"{answer.confidence:.3f}",
        ]
        for label, answer in answers
    ]
    return Table([label_heading, "Answer", "Offsets", create_numeric_column("Confidence")], rows)


def build_n_best_table(answer: Answer) -> Table:
    """Returns `answer` and its alternatives, by rank."""
    ranked: list[Answer | SpanCandidate] = [answer, *answer.alternatives]
    return build_answer_table("Rank", ((str(rank), span) for rank, span in enumerate(ranked, 1)))
