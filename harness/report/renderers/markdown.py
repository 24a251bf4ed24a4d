"""Renders a document as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Iterable

from harness.report.document import (
    Block,
    Cell,
    Definition,
    DefinitionList,
    Figure,
    Heading,
    Note,
    Table,
)

# An underscore between two letters or digits is not emphasis, and needs no escape.
_SPECIAL_CHARACTER = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")


def _escape(text: Cell) -> str:
    single_line = " ".join(str(text).split())
    return html.escape(_SPECIAL_CHARACTER.sub(r"\\\g<0>", single_line), quote=False)


def _render_table(table: Table) -> str:
    rows = [
        [_escape(column.name) for column in table.columns],
        ["---:" if column.is_numeric else "---" for column in table.columns],
        *([_escape(cell) for cell in row] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _render_definition(definition: Definition) -> str:
    qualifier = f" ({_escape(definition.qualifier)})" if definition.qualifier else ""
    return f"- **{_escape(definition.term)}**{qualifier}: {_escape(definition.text)}"


def _render_block(block: Block) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {_escape(block.text)}"
        case Figure():
            return f"![{_escape(block.caption)}]({block.name}.png)"
        case Table():
            return _render_table(block)
        case DefinitionList():
            return "\n".join(map(_render_definition, block.definitions))
        case Note():
            return _escape(block.text)
        case str():
            return _escape(block)


def render_markdown(blocks: Iterable[Block]) -> str:
    """Returns `blocks` as Markdown. A figure refers to `NAME.png` in the same directory."""
    return "\n\n".join(map(_render_block, blocks)) + "\n"
