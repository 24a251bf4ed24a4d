"""A document is a list of blocks. They hold plain text, which each renderer escapes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

# A dataclass evaluates its annotations, so a lazy import would load Matplotlib for every command.
if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Heading:
    """Starts a section, which ends at the next heading of the same or a lower `level`."""

    level: int  # 1 is the document's title
    title: str
    subtitle: str = ""  # omitted from the table of contents
    _: KW_ONLY
    # These apply only to HTML.
    is_collapsed: bool = False
    preview: str = ""  # a hint at the section's contents
    anchor_id: str = ""

    @property
    def text(self) -> str:
        return f"{self.title}: {self.subtitle}" if self.subtitle else self.title


@dataclass(frozen=True)
class RichCell:
    """A cell with attributes that only some formats use."""

    text: str
    _: KW_ONLY
    value: float | None = None  # orders the column, and identifies its best score
    hint: str = ""  # follows `text` in parentheses, where there is room for it
    category: str = ""  # selects the text's colour, such as a verdict
    link_id: str = ""  # the `anchor_id` that the cell links to
    anchor_id: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.hint})" if self.hint else self.text


Cell = str | RichCell


@dataclass(frozen=True)
class Column:
    name: str
    is_numeric: bool = False  # numeric columns are right-aligned
    _: KW_ONLY
    is_score: bool = False  # its highest value is shown in bold
    is_partition: bool = False  # scores are comparable only among rows with the same cell here
    is_cost: bool = False  # a narrow terminal splits a table that has one
    is_condition: bool = False  # if it is constant, a table for a paper states it in the caption
    is_machine_specific: bool = False  # a table for a paper omits it


Row = Mapping[Column, Cell]


@dataclass(init=False)
class Table:
    """Rows of cells under typed columns. A column that is given as a string holds text."""

    columns: list[Column]
    rows: list[Sequence[Cell]]
    name: str  # part of the file name and the label of its LaTeX file
    caption: str  # shown only in that file

    def __init__(
        self,
        columns: Iterable[Column | str],
        rows: Iterable[Sequence[Cell]],
        *,
        name: str = "",
        caption: str = "",
    ) -> None:
        self.columns = [Column(column) if isinstance(column, str) else column for column in columns]
        self.rows = list(rows)
        self.name = name
        self.caption = caption

    @classmethod
    def from_rows(cls, rows: Sequence[Row], *, name: str = "", caption: str = "") -> Table:
        """Returns a table of `rows`, without the columns that are empty in every row."""
        all_columns = dict.fromkeys(column for row in rows for column in row)
        columns = [column for column in all_columns if any(row.get(column) for row in rows)]
        cells = [[row.get(column, "") for column in columns] for row in rows]
        return cls(columns, cells, name=name, caption=caption)

    def select_columns(self, predicate: Callable[[Column], bool]) -> Table:
        """Returns a copy with only the columns that satisfy `predicate`."""
        indices = [index for index, column in enumerate(self.columns) if predicate(column)]
        return Table(
            [self.columns[index] for index in indices],
            [[row[index] for index in indices] for row in self.rows],
            name=self.name,
            caption=self.caption,
        )

    def remove_hints(self) -> Table:
        """Returns a copy in which no cell has a hint."""
        rows: list[Sequence[Cell]] = [
            [replace(cell, hint="") if isinstance(cell, RichCell) else cell for cell in row]
            for row in self.rows
        ]
        return replace(self, rows=rows)

    def find_best_cells(self) -> set[tuple[int, int]]:
        """Returns the row and column index of each highest score that has another beside it."""
        scores_by_key: dict[tuple[tuple[str, ...], int], dict[int, float]] = defaultdict(dict)
        for row_index, row in enumerate(self.rows):
            cells = list(zip(self.columns, row, strict=True))
            partition = tuple(str(cell) for column, cell in cells if column.is_partition)
            for column_index, (column, cell) in enumerate(cells):
                if column.is_score and isinstance(cell, RichCell) and cell.value is not None:
                    scores_by_key[partition, column_index][row_index] = cell.value
        best_cells = set()
        for (_, column_index), scores in scores_by_key.items():
            best_score = max(scores.values())
            if len(scores) > 1:
                best_cells |= {
                    (row_index, column_index)
                    for row_index, score in scores.items()
                    if score == best_score
                }
        return best_cells


@dataclass(frozen=True)
class Figure:
    name: str  # the stem of its file names
    caption: str
    plot: Callable[[Axes], None]
    height_inches: float = 3.5


@dataclass(frozen=True)
class Definition:
    term: str
    text: str
    _: KW_ONLY
    qualifier: str = ""  # the conditions under which `text` holds
    link_id: str = ""  # the `anchor_id` that `term` links to


@dataclass(frozen=True)
class DefinitionList:
    definitions: Sequence[Definition]


@dataclass(frozen=True)
class Note:
    """A paragraph of secondary importance, such as how to read a table."""

    text: str


Block = str | Note | Heading | Table | Figure | DefinitionList  # a string is a paragraph


def create_numeric_column(name: str) -> Column:
    """Returns a right-aligned column with the heading `name`."""
    return Column(name, is_numeric=True)


def create_score_column(name: str) -> Column:
    """Returns a right-aligned column with the heading `name`, whose highest value is the best."""
    return Column(name, is_numeric=True, is_score=True)
