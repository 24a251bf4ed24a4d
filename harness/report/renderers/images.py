"""Renders a figure as PNG and PDF."""

import io
import warnings
from typing import Any, NamedTuple

import matplotlib
import matplotlib.figure
from matplotlib.text import Text

from harness.report.document import Figure
from harness.report.fonts import DEFAULT_FONT_FAMILY, find_font_family

_WIDTH_INCHES = 6.4
_DPI = 170
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a `$` in a name is literal
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # embeds TrueType fonts, as publishers require
}


class RenderedFigure(NamedTuple):
    png: bytes
    pdf: bytes


def _draw_figure(figure: Figure) -> matplotlib.figure.Figure:
    size_inches = _WIDTH_INCHES, figure.height_inches
    matplotlib_figure = matplotlib.figure.Figure(size_inches, layout="constrained")
    axes = matplotlib_figure.subplots()
    figure.plot(axes)
    return matplotlib_figure


def _find_fallback_families(matplotlib_figure: matplotlib.figure.Figure) -> list[str]:
    """Returns the font families that the figure's text needs beside the default one."""
    characters = {
        character for text in matplotlib_figure.findobj(Text) for character in text.get_text()
    }
    families = {family for family in map(find_font_family, characters) if family}
    return sorted(families - {DEFAULT_FONT_FAMILY})


def render_figure(figure: Figure) -> RenderedFigure:
    """Returns `figure`'s files. They hold no timestamp, so equal figures give equal bytes."""
    png_buffer = io.BytesIO()
    pdf_buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn again in that case
            matplotlib_figure = _draw_figure(figure)
        if families := _find_fallback_families(matplotlib_figure):
            matplotlib.rcParams["font.family"] = [DEFAULT_FONT_FAMILY, *families]
            # Type 42 embeds only TrueType outlines, and CJK fonts often have PostScript outlines.
            matplotlib.rcParams["pdf.fonttype"] = 3
            matplotlib_figure = _draw_figure(figure)
        matplotlib_figure.savefig(png_buffer, format="png", dpi=_DPI, metadata={"Software": None})
        matplotlib_figure.set_layout_engine("none")  # the PDF reuses the PNG's layout
        matplotlib_figure.savefig(
            pdf_buffer, format="pdf", dpi=_DPI, metadata={"CreationDate": None}
        )
    return RenderedFigure(png=png_buffer.getvalue(), pdf=pdf_buffer.getvalue())
