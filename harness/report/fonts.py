"""Finds installed fonts for the characters that Matplotlib's own font lacks, such as CJK."""

import logging
from functools import cache

lazy from matplotlib import font_manager, ft2font

logger = logging.getLogger(__name__)

DEFAULT_FONT_FAMILY = "DejaVu Sans"  # it is installed with Matplotlib
_PLACEHOLDER_FONT_NAME = "lastresort"  # it draws a box for every character


def _has_glyph(font: ft2font.FT2Font, character: str) -> bool:
    return character.isspace() or font.get_char_index(ord(character)) != 0


@cache
def _load_default_font() -> ft2font.FT2Font:
    properties = font_manager.FontProperties(family=DEFAULT_FONT_FAMILY)
    return font_manager.get_font(font_manager.findfont(properties))


@cache
def _list_system_fonts() -> list[str]:
    """Returns the paths of the outline fonts, regular sans-serif ones first.

    Matplotlib's own list is cached on disk, and would lack a font that was installed later.
    """
    ranked_paths = []
    for path in font_manager.findSystemFonts():
        try:
            font = ft2font.FT2Font(path)
        except OSError, RuntimeError:
            continue
        name = font.family_name.lower().replace(" ", "")
        if font.scalable and _PLACEHOLDER_FONT_NAME not in name:
            ranked_paths.append((font.style_name != "Regular", "sans" not in name, path))
    return [path for *_, path in sorted(ranked_paths)]


@cache
def _register_font(path: str) -> str:
    """Returns the family name under which Matplotlib then finds the font at `path`."""
    font_manager.fontManager.addfont(path)
    return ft2font.FT2Font(path).family_name


@cache
def find_font_family(character: str) -> str | None:
    """Returns the family of the first font that has `character`, or None if none is installed."""
    if _has_glyph(_load_default_font(), character):
        return DEFAULT_FONT_FAMILY
    for path in _list_system_fonts():
        if _has_glyph(ft2font.FT2Font(path), character):
            return _register_font(path)
    return None


@cache
def _log_missing_font() -> None:
    logger.warning(
        "No installed font has some characters of the figures' labels, so they are shown as code "
        "points; install a font for their script, such as Noto Sans CJK"
    )


def escape_missing_glyphs(text: str) -> str:
    """Returns `text`, with each character that no installed font has replaced by its code point."""
    escaped_text = "".join(
        character if find_font_family(character) else f"(U+{ord(character):04X})"
        for character in text
    )
    if escaped_text != text:
        _log_missing_font()
    return escaped_text
