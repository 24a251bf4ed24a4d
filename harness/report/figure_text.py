"""Labels and legends that fit their figure."""

import textwrap
import unicodedata

lazy from matplotlib.axes import Axes

from harness.report.fonts import escape_missing_glyphs

_LEGEND_HEIGHT_INCHES = 0.6  # a taller legend makes the figure taller
_LEGEND_WIDTH_CHARS = 96
_LEGEND_HANDLE_WIDTH_CHARS = 9


def _measure_width(text: str) -> int:
    """Returns the width of `text` in Latin characters. A CJK character is twice as wide."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def wrap_label(label: str, *, width: int = 44, max_lines: int = 2) -> str:
    """Returns `label` in lines of `width`. Only a very long one is truncated."""
    label = escape_missing_glyphs(label)
    if _measure_width(label) > width:
        width = width * len(label) // _measure_width(label)
    return textwrap.fill(label, width, max_lines=max_lines, placeholder="…", break_on_hyphens=False)


def add_legend(axes: Axes) -> None:
    """Adds a legend above `axes`, with as many columns as fit."""
    handles, labels = axes.get_legend_handles_labels()
    labels = [wrap_label(label, width=36, max_lines=3) for label in labels]
    label_width = max(
        (_measure_width(line) for label in labels for line in label.splitlines()), default=0
    )
    max_columns = _LEGEND_WIDTH_CHARS // (label_width + _LEGEND_HANDLE_WIDTH_CHARS)
    column_count = max(min(len(labels), max_columns), 1)
    figure = axes.get_figure(root=True)
    assert figure is not None
    legend = figure.legend(handles, labels, loc="outside upper center", ncols=column_count)
    excess_inches = legend.get_window_extent().height / figure.dpi - _LEGEND_HEIGHT_INCHES
    figure.set_figheight(figure.get_figheight() + max(0, excess_inches))
