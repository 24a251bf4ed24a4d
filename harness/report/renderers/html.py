"""Renders a document as one self-contained HTML page."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from harness.report.document import Block, DefinitionList, Figure, Heading, Note, RichCell, Table

_MAX_UNWRAPPED_CELL_CHARS = 16


@dataclass(frozen=True)
class _Section:
    heading: Heading  # with an `anchor_id`
    elements: list[str] = field(default_factory=list)  # the markup before its first subsection
    subsections: list[_Section] = field(default_factory=list)


@cache
def load_template(file_name: str) -> Template:
    """Returns the template `file_name` in `templates/`, with HTML escaping on."""
    environment = Environment(
        loader=PackageLoader("harness.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(file_name)


def _load_macros() -> Any:
    """Returns the macros of `blocks.html`. Each returns markup that is not escaped again."""
    return load_template("blocks.html").module


def _render_table(table: Table) -> str:
    macros = _load_macros()
    best_cells = table.find_best_cells()
    rows = [
        [
            macros.render_cell(
                cell if isinstance(cell, RichCell) else RichCell(cell),
                is_numeric=table.columns[column_index].is_numeric,
                is_long=len(str(cell)) > _MAX_UNWRAPPED_CELL_CHARS,
                is_best=(row_index, column_index) in best_cells,
            )
            for column_index, cell in enumerate(row)
        ]
        for row_index, row in enumerate(table.rows)
    ]
    return macros.render_table(table, rows)


def _render_element(
    block: str | Note | Table | Figure | DefinitionList, png_images: Mapping[str, bytes]
) -> str:
    macros = _load_macros()
    match block:
        case Figure():
            return macros.render_figure(block, base64.b64encode(png_images[block.name]).decode())
        case Table():
            return _render_table(block)
        case DefinitionList():
            return macros.render_definitions(block.definitions)
        case Note():
            return macros.render_note(block.text)
        case str():
            return macros.render_paragraph(block)


def render_html(blocks: Sequence[Block], png_images: Mapping[str, bytes]) -> str:
    """Returns `blocks` as a page. The first is its heading. `png_images` is by figure name."""
    open_sections: list[_Section] = []  # the document, and the sections that are nested in it
    for number, block in enumerate(blocks, 1):
        if not isinstance(block, Heading):
            open_sections[-1].elements.append(_render_element(block, png_images))
            continue
        section = _Section(replace(block, anchor_id=block.anchor_id or f"section-{number}"))
        del open_sections[block.level - 1 :]
        if open_sections:
            open_sections[-1].subsections.append(section)
        open_sections.append(section)
    return load_template("report.html").render(document=open_sections[0])
