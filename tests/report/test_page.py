"""`index.html` of the published runs in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.analysis.recipes import find_recipe_differences
from harness.records.run import RunRecord
from harness.report.contents import analyze_records
from harness.report.spread import Spread
from harness.report.writer import render_report_files
from harness.tracking.import_export import read_export

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--dump-dom",
)
SCREEN_HEIGHT = 800
# A headless window has a minimum width, so the page is measured in a frame.
MEASURING_PAGE = """<!doctype html><meta charset="utf-8"><script>
function measure(page) {
  const root = page.documentElement;
  const summary = page.querySelector("main > details");
  const result = {
    height: root.scrollHeight,
    overflow: root.scrollWidth - root.clientWidth,
    summary: summary.innerText,
    summaryBottom: summary.getBoundingClientRect().bottom,
    mainFindingsBottom: summary.querySelector("details details dl").getBoundingClientRect().bottom,
  };
  const table = page.querySelector("#leaderboard table");
  const header = [...table.rows[0].cells].find((cell) => cell.innerText === "Parameters");
  result.orders = [1, 2].map(() => {
    header.querySelector("button").click();
    return [...table.tBodies[0].rows].map((row) => row.cells[header.cellIndex].innerText);
  });
  const link = table.querySelector("a");
  const target = page.getElementById(link.hash.slice(1));
  result.visibility = [target.checkVisibility()];
  link.addEventListener("click", (event) => event.preventDefault());
  link.click();
  result.visibility.push(target.checkVisibility());
  document.title = JSON.stringify(result);
}
</script><iframe onload="measure(this.contentDocument)" """

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BROWSER, reason="needs chromium")]


@pytest.fixture(scope="module")
def page():
    records, question_sets = read_export(Path(__file__).parents[2] / "reports/runs")
    differences = find_recipe_differences(run for run in records if isinstance(run, RunRecord))
    contents = analyze_records(records, question_sets, differences)
    return render_report_files(contents, Spread.INTERVAL)["index.html"].decode()


def measure_page(page, width, directory):
    path = directory / "frame.html"
    attributes = f'width="{width}" height="{SCREEN_HEIGHT}" srcdoc="{html.escape(page)}"'
    path.write_text(f"{MEASURING_PAGE}{attributes}></iframe>")
    command = [BROWSER, *BROWSER_FLAGS, f"--user-data-dir={directory / 'profile'}", path.as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # Chromium does not start as root without it
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", output)[1]))


def parse_quantity(text):
    return float(text.replace("k", "e3").replace("M", "e6"))


@pytest.mark.parametrize("width", [400, 1400])
def test_page_is_short_opens_with_the_answers_and_is_interactive(page, width, tmp_path):
    result = measure_page(page, width, tmp_path)
    assert result["height"] < 8000
    assert result["overflow"] == 0
    # On a phone, the findings of further leaderboards may need scrolling.
    assert result["mainFindingsBottom" if width == 400 else "summaryBottom"] < SCREEN_HEIGHT
    assert all(term in result["summary"] for term in ("Best reader", "Cost", "What matters"))

    descending, ascending = (list(map(parse_quantity, order)) for order in result["orders"])
    assert len(set(ascending)) > 1
    assert ascending == descending[::-1] == sorted(ascending)
    assert result["visibility"] == [False, True]


def test_page_loads_no_other_file(page):
    assert all(url.startswith(("#", "data:")) for url in re.findall(r'(?:src|href)="(.*?)"', page))
