"""Gives each reader one colour and one marker, for every figure."""

from collections.abc import Iterable
from typing import NamedTuple

from harness.records.run import RunRecord

# Okabe and Ito's palette, which stays distinguishable with colour blindness, then three of Tol's.
_COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288"),
)
_MARKERS = "osD^vPX"  # their count is coprime with that of `_COLORS`, which gives 70 styles


class ReaderStyle(NamedTuple):
    color: str
    marker: str


NEUTRAL_STYLE = ReaderStyle("#666666", "o")  # for a series that is not one reader's


class ReaderStyles:
    """Assigns styles in the order of each reader's first run, so a new reader changes none."""

    def __init__(self, runs: Iterable[RunRecord] = ()) -> None:
        trained_runs = (run for run in runs if run.origin == "trained")
        sorted_runs = sorted(trained_runs, key=lambda run: (run.created_at, run.reader))
        readers = dict.fromkeys(run.reader for run in sorted_runs)
        self._indices = {reader: index for index, reader in enumerate(readers)}

    def get_style(self, reader: str, recipe_index: int = 0) -> ReaderStyle:
        """Returns the style of `reader`, or a neutral one if it has no trained run.

        Where a figure has several recipes of the reader, `recipe_index` varies only the marker.
        """
        if reader not in self._indices:
            return NEUTRAL_STYLE
        index = self._indices[reader]
        marker = _MARKERS[(index + recipe_index) % len(_MARKERS)]
        return ReaderStyle(_COLORS[index % len(_COLORS)], marker)
