import csv
import html
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.analysis.result_filter import FilterOptions
from harness.report.builder import build_document
from harness.report.contents import analyze_records
from harness.report.document import Column, Figure, RichCell, Table, create_score_column
from harness.report.renderers.html import render_html
from harness.report.renderers.latex import render_latex, render_latex_table
from harness.report.renderers.terminal import print_blocks
from harness.report.sections.study import build_study_section
from harness.tracking.run_writer import save_record
from tests.helpers.records import make_question_set, make_question_sets, make_run_record

NAME_WITH_MARKUP = "=a|b _c_ & 5% <script>$x^{$</script> \\input 雪"


@pytest.fixture
def report_directory(store, run_cli):
    """A report whose reader and variant are both named NAME_WITH_MARKUP."""
    for variant in "a", NAME_WITH_MARKUP:
        save_record(store, make_run_record(variant, reader=NAME_WITH_MARKUP), make_question_set())
    assert run_cli("report").status == 0
    return Path("reports")


def test_names_are_escaped_in_every_format(report_directory):
    markdown = (report_directory / "leaderboard.md").read_text()
    pages = [
        MarkdownIt().enable("table").render(markdown),
        (report_directory / "index.html").read_text(),
    ]
    for page in pages:
        assert f">{html.escape(NAME_WITH_MARKUP)}</td>" in page
        assert "<script>$" not in page
    assert [page.count("<script") for page in pages] == [0, 1]  # the one that sorts tables
    with (report_directory / "results.csv").open() as file:
        assert {row["reader"] for row in csv.DictReader(file)} == {f"'{NAME_WITH_MARKUP}"}
    for file_name in "report.tex", "table-mine-mine-quick-budget-earlier-recipe.tex":
        assert r"\_c\_ \& 5\% \textless{}script" in (report_directory / file_name).read_text()


@pytest.mark.parametrize("options", [FilterOptions(), FilterOptions(budget="full")])
def test_every_html_link_has_exactly_one_target(options):
    runs = [
        make_run_record(variant, budget=budget) for variant in "ab" for budget in ("quick", "full")
    ]
    blocks = build_document(analyze_records(runs, make_question_sets(), {}, options))
    page = render_html(blocks, {block.name: b"" for block in blocks if isinstance(block, Figure)})
    element_ids = re.findall(r' id="([^"]+)"', page)
    link_targets = set(re.findall(r'href="#([^"]+)"', page))
    assert {target.partition("-")[0] for target in link_targets} == {
        "section",
        "runs",
        "study",
        "leaderboard",
    }
    assert all(element_ids.count(target) == 1 for target in link_targets)


def test_latex_wraps_long_cells_and_splits_no_row_across_pages():
    rows = [[f"first{index} {'setting=1 ' * 9}last{index}", "1.0"] for index in range(50)]
    pages = render_latex([Table(["Reader", "F1"], rows)]).split(r"\toprule")[1:]
    assert len(pages) > 1
    assert max(len(line) for page in pages for line in page.splitlines()) < 60
    assert sum(page.count("setting=1") for page in pages) == 450
    for index in range(50):
        assert sum(f"first{index} " in page and f"last{index} " in page for page in pages) == 1


def test_paper_table_has_a_caption_a_label_and_the_best_score_of_each_partition_in_bold():
    columns = [
        Column("Domain", is_partition=True),
        create_score_column("F1"),
        Column("Verdict"),
        Column("Seeds", is_condition=True),
        Column("Time", is_machine_specific=True),
    ]
    verdict = RichCell("-1.5", hint="needs seeds")
    scores = ("wiki", 9.5), ("wiki", 70.1), ("web", 50.2), ("web", 50.2), ("web", 3.0), ("news", 99)
    rows = [[name, RichCell(str(f1), value=f1), verdict, "3", "7 min"] for name, f1 in scores]
    text = render_latex_table(Table(columns, rows, name="mine", caption="5% of α--β."))
    assert re.findall(r"\\textbf\{(.*?)\}", text) == ["70.1", "50.2", "50.2"]
    assert r"\caption{5\% of $\alpha$-{}-$\beta$. Seeds: 3.}" in text
    assert r"\label{tab:mine}" in text
    assert r"wiki & 9.5 & $-$1.5 \\" in text


def test_narrow_terminal_moves_cost_columns_to_a_second_table(monkeypatch, capsys):
    runs = [make_run_record(variant, seed) for variant in "ab" for seed in range(2)]
    (study,) = analyze_records(runs, make_question_sets(), {}).leaderboards[0].studies
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    for width, expected_count in (200, 1), (80, 2):
        monkeypatch.setenv("COLUMNS", str(width))
        print_blocks(build_study_section(study))
        output = capsys.readouterr().out
        assert output.count("Variant") == expected_count
        assert output.count("Parameters") == output.count("Verdict") == 1
        assert output.count("needs") == 1


def compile_latex(directory, file_name):
    subprocess.run(
        ["pdflatex", "-halt-on-error", file_name],
        cwd=directory,
        check=True,
        stdin=subprocess.DEVNULL,
    )
    assert (directory / file_name).with_suffix(".pdf").stat().st_size


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_report_and_a_document_of_every_table_compile(report_directory):
    compile_latex(report_directory, "report.tex")
    # It takes more floats than LaTeX can hold at once.
    long_table = Table(["Name"], [["Þ"]] * 2500, name="long", caption="Long")
    (report_directory / "table-long.tex").write_text(render_latex_table(long_table))
    inputs = [rf"\input{{{path.name}}}" for path in report_directory.glob("table-*.tex")]
    assert len(inputs) > 3
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (report_directory / "paper.tex").write_text("\n".join([preamble, *inputs, r"\end{document}"]))
    compile_latex(report_directory, "paper.tex")
