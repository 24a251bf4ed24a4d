"""The report's scores from the literature agree with their sources."""

import os
from pathlib import Path

import pytest

from harness.report.resources import load_resource

# The SQuAD leaderboard's value, where Chen et al. 2017 misprint it.
CORRECTIONS = {"70.333": "70.733"}


def test_document_reader_has_the_leaderboards_score_and_a_note():
    published = load_resource("published.toml")
    assert ["Document Reader", "70.733", "79.353"] in published["tables"][0]["rows"]
    assert "the paper prints 70.333" in published["note"]


def test_every_row_is_in_the_paper():
    path = Path(os.environ.get("HARNESS_DATA", "missing")) / "../papers/smarnet.txt"
    if not path.is_file():
        pytest.skip("needs the paper's text in papers/smarnet.txt, beside HARNESS_DATA")
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    for table in load_resource("published.toml")["tables"]:
        for row in table["rows"]:
            scores = row[table["text_columns"] :]
            assert any(
                cells[0].startswith(row[0])
                and [CORRECTIONS.get(cell, cell) for cell in cells[-len(scores) :]] == scores
                for cells in lines
            ), row
