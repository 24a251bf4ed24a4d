"""Renders a document, or one table for a paper, as LaTeX for pdfLaTeX."""

import re
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import zip_longest

from harness.report.document import (
    Block,
    Cell,
    Column,
    Definition,
    DefinitionList,
    Figure,
    Heading,
    Note,
    Table,
)

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "±": r"$\pm$",
    "×": r"$\times$",
    "—": "---",
    "−": "$-$",
    "†": r"$^\dagger$",
    "…": r"\ldots{}",
    "’": "'",
}
_GREEK_LETTERS = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "η": "eta",
    "θ": "theta", "λ": "lambda", "μ": "mu", "ρ": "rho", "σ": "sigma", "τ": "tau", "Δ": "Delta",
}  # fmt: skip
_T1_ONLY_LETTERS = "ÐðÞþ"  # a paper may use LaTeX's default font encoding, which lacks them
_MINUS_SIGN = re.compile(r"(?<![^\s(])-(?=\d)")
_DASH_LIGATURE = re.compile(r"-(?=-)")
# Each float costs TeX "dead cycles" until a page is shipped out, and it fails at 100. So without
# this, a document that inputs about 45 tables with no text between them does not compile.
_FLUSH_PENDING_FLOATS = r"\ifnum\deadcycles>50 \clearpage\fi % only after many floats in a row"
_MAX_LINES_PER_PAGE = 36
_MAX_CELL_WIDTH_CHARS = 36
_MAX_HEADER_WIDTH_CHARS = 10


def _escape_character(character: str) -> str:
    """pdfLaTeX fails on a character that it has no glyph for, so those become code points."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character in _GREEK_LETTERS:
        return f"$\\{_GREEK_LETTERS[character]}$"
    if " " <= character <= "~" or ("À" <= character <= "ÿ" and character not in _T1_ONLY_LETTERS):
        return character
    return f"(U+{ord(character):04X})"


def _escape(text: str) -> str:
    single_line = _MINUS_SIGN.sub("−", " ".join(text.split()))
    parts = _DASH_LIGATURE.split(single_line)
    return "-{}".join("".join(map(_escape_character, part)) for part in parts)


def _render_row(row: Sequence[Cell], bold_indices: Container[int] = ()) -> list[str]:
    """Returns the row's lines. Long cells wrap, or the table would be scaled down too far."""
    wrapper = textwrap.TextWrapper(_MAX_CELL_WIDTH_CHARS, break_on_hyphens=False)
    wrapped_cells = []
    for index, cell in enumerate(row):
        fragments = list(map(_escape, wrapper.wrap(str(cell))))
        if index in bold_indices:
            fragments = [rf"\textbf{{{fragment}}}" for fragment in fragments]
        wrapped_cells.append(fragments)
    lines: list[str] = []
    for line_fragments in zip_longest(*wrapped_cells, fillvalue=""):
        indent = r"\quad " if lines else ""
        cells = [indent + fragment if fragment else "" for fragment in line_fragments]
        lines.append(" & ".join(cells) + r" \\")
    return lines


def _render_header(columns: Sequence[Column]) -> list[str]:
    """Returns the header's lines. A numeric column's name wraps, since its cells are short."""
    wrapper = textwrap.TextWrapper(_MAX_HEADER_WIDTH_CHARS, break_long_words=False)
    names = [wrapper.wrap(item.name) if item.is_numeric else [item.name] for item in columns]
    bottom_up_rows = list(zip_longest(*map(reversed, names), fillvalue=""))
    return [line for row in reversed(bottom_up_rows) for line in _render_row(row)]


def _paginate_rows(table: Table) -> Iterator[list[str]]:
    """Yields the lines of each page. A row is never split across pages."""
    best_cells = table.find_best_cells()
    page_lines: list[str] = []
    for row_index, row in enumerate(table.rows):
        bold_indices = {index for index in range(len(row)) if (row_index, index) in best_cells}
        row_lines = _render_row(row, bold_indices)
        if page_lines and len(page_lines) + len(row_lines) > _MAX_LINES_PER_PAGE:
            yield page_lines
            page_lines = []
        page_lines += row_lines
    yield page_lines


def _render_tabulars(table: Table) -> Iterator[str]:
    """Yields a `tabular` environment for each page of `table`."""
    alignment = "".join("r" if column.is_numeric else "l" for column in table.columns)
    for body_lines in _paginate_rows(table):
        lines = [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            *_render_header(table.columns),
            r"\midrule",
            *body_lines,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        yield "\n".join(lines)


def _render_definition(definition: Definition) -> str:
    qualifier = f" ({_escape(definition.qualifier)})" if definition.qualifier else ""
    return rf"\textbf{{{_escape(definition.term)}}}{qualifier}: {_escape(definition.text)}"


def _render_block(block: Block) -> str:
    match block:
        case Heading():
            return rf"\{'sub' * (block.level - 1)}section*{{{_escape(block.text)}}}"
        case Figure():
            graphic = rf"\fitted{{\includegraphics{{{block.name}.pdf}}}}"
            return f"{graphic}\n{_escape(block.caption)}"
        case Table():
            return "\n\n".join(rf"\fitted{{{tabular}}}" for tabular in _render_tabulars(block))
        case DefinitionList():
            return "\n\n".join(map(_render_definition, block.definitions))
        case Note():
            return _escape(block.text)
        case str():
            return _escape(block)


def _condense_for_paper(table: Table) -> Table:
    """Removes hints and machine-specific columns, and moves constant conditions to the caption."""
    table = table.select_columns(lambda column: not column.is_machine_specific).remove_hints()
    constants = {}
    for index, column in enumerate(table.columns):
        texts = {str(row[index]) for row in table.rows}
        if column.is_condition and len(table.rows) > 1 and len(texts) == 1:
            constants[column] = texts.pop()
    table = table.select_columns(lambda column: column not in constants)
    table.caption += "".join(f" {column.name}: {text}." for column, text in constants.items())
    return table


def render_latex_table(table: Table) -> str:
    """Returns `table` as floats for `\\input`, labelled `tab:NAME`. A long table takes several."""
    paper_table = _condense_for_paper(table)
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for page_index, tabular in enumerate(_render_tabulars(paper_table)):
        label = f"tab:{table.name}"
        if page_index == 0:
            caption = rf"\caption{{{_escape(paper_table.caption)}}}" + "\n" + rf"\label{{{label}}}"
        else:
            caption = rf"\caption{{Table~\ref{{{label}}}, continued.}}"
        lines += [
            _FLUSH_PENDING_FLOATS,
            r"\begin{table}[htbp]",
            r"\centering",
            caption,
            r"\medskip",
            r"\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"{tabular}}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def render_latex(blocks: Iterable[Block]) -> str:
    """Returns `blocks` as a complete document. A figure refers to `NAME.pdf`."""
    preamble = files("harness.report").joinpath("templates/preamble.tex").read_text("utf-8")
    body = "\n\n".join(map(_render_block, blocks))
    return f"{preamble}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"
