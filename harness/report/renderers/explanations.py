"""Renders the page of `harness explain`."""

from collections.abc import Sequence

from harness.report.renderers.html import load_template
lazy from harness.inference.explanation import Explanation

# The attention heat map shows this many passage tokens before and after the answer's start.
_TOKENS_BEFORE_ANSWER = 16
_TOKENS_AFTER_ANSWER = 20


def _get_heat_map_indices(explanation: Explanation) -> range:
    """Returns the passage tokens around the predicted answer, or the first if there is none."""
    tokens = explanation.passage
    answer_start = next((index for index, token in enumerate(tokens) if token.is_predicted), 0)
    start = max(answer_start - _TOKENS_BEFORE_ANSWER, 0)
    return range(start, min(answer_start + _TOKENS_AFTER_ANSWER, len(tokens)))


def render_explanations(reader_name: str, explanations: Sequence[Explanation]) -> str:
    """Returns a self-contained HTML page with each answer, its attention and its gate values."""
    return load_template("explanations.html").render(
        reader_name=reader_name,
        explanations=explanations,
        get_heat_map_indices=_get_heat_map_indices,
    )
