from functools import partial

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from harness.report import fonts
from harness.report.builder import build_report
from harness.report.document import Figure
from harness.report.renderers.images import render_figure
from tests.helpers.records import make_question_sets, make_run_record

pytestmark = pytest.mark.filterwarnings("error:Glyph")


def write_font(path, characters):
    """Writes a font in which each of `characters` is a triangle of a different height."""
    names = [".notdef", *(f"uni{ord(character):04X}" for character in characters)]
    glyphs = {}
    for index, name in enumerate(names):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        pen.lineTo((400, 100 + 300 * index))
        pen.lineTo((800, 0))
        pen.closePath()
        glyphs[name] = pen.glyph()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap(dict(zip(map(ord, characters), names[1:], strict=True)))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable(
        {"familyName": "Triangles", "styleName": "Regular", "psName": "Triangles"}
    )
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)


@pytest.fixture
def font_directory(tmp_path, monkeypatch):
    """The only directory of system fonts."""

    def clear_caches():
        for function in fonts.find_font_family, fonts._list_system_fonts, fonts._log_missing_font:
            function.cache_clear()

    find_fonts = partial(font_manager.findSystemFonts, [tmp_path])
    monkeypatch.setattr(font_manager, "findSystemFonts", find_fonts)
    clear_caches()
    yield tmp_path
    clear_caches()


def render_learning_curves(reader):
    blocks = build_report([make_run_record(reader=reader)], make_question_sets())
    return render_figure(next(block for block in blocks if isinstance(block, Figure)))


def test_cjk_name_is_drawn_with_an_installed_font(font_directory):
    write_font(font_directory / "triangles.ttf", "雪雨")
    figure = render_learning_curves("雪")
    assert figure.png != render_learning_curves("雨").png  # boxes would be equal
    assert b"Triangles" in figure.pdf


def test_name_with_no_font_is_drawn_as_code_points(font_directory, caplog):
    assert render_learning_curves("雪") == render_learning_curves("(U+96EA)")
    assert "install a font" in caplog.text
