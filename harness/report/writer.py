"""Writes the report's files."""

from pathlib import Path

from harness.analysis.result_filter import FilterOptions, NameSelection
from harness.errors import UserError, create_unknown_name_error
from harness.report.builder import build_document
from harness.report.contents import ReportContents, load_report_contents
from harness.report.document import Figure, Table
from harness.report.renderers.csv import render_csv_rows
from harness.report.renderers.html import render_html
from harness.report.renderers.images import render_figure
from harness.report.renderers.latex import render_latex, render_latex_table
from harness.report.renderers.markdown import render_markdown
from harness.report.result_rows import build_comparison_table, build_run_table, build_variant_table
from harness.report.spread import Spread
from harness.utils.atomic_write import atomic_write

# The last digits of a computed interval depend on the processor.
_COMPARISON_DECIMAL_PLACES = 4


def _round_float(value: object) -> object:
    if isinstance(value, float):
        return round(value, _COMPARISON_DECIMAL_PLACES) + 0.0  # the sum turns -0.0 into 0.0
    return value


def render_csv_files(contents: ReportContents) -> dict[str, str]:
    """Returns the text of each CSV file of the report on `contents`, by file name."""
    columns, rows = build_comparison_table(contents)
    rounded_rows = [{name: _round_float(value) for name, value in row.items()} for row in rows]
    return {
        "results.csv": render_csv_rows(*build_run_table(contents)),
        "comparisons.csv": render_csv_rows(columns, rounded_rows),
        "variants.csv": render_csv_rows(*build_variant_table(contents)),
    }


def render_report_files(contents: ReportContents, spread: Spread) -> dict[str, bytes]:
    """Returns the bytes of each file of the report on `contents`, by file name."""
    blocks = build_document(contents, spread)
    images = {block.name: render_figure(block) for block in blocks if isinstance(block, Figure)}
    texts = {
        "index.html": render_html(blocks, {name: image.png for name, image in images.items()}),
        "leaderboard.md": render_markdown(blocks),
        **render_csv_files(contents),
        "report.tex": render_latex(blocks),
    }
    for block in blocks:
        if isinstance(block, Table):
            texts[f"table-{block.name}.tex"] = render_latex_table(block)
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    for name, image in images.items():
        files[f"{name}.png"] = image.png
        files[f"{name}.pdf"] = image.pdf
    return files


def write_report(
    out: Path | str = "reports",
    store: str | None = None,
    *,
    study: NameSelection = None,
    reader: NameSelection = None,
    dataset: NameSelection = None,
    budget: NameSelection = None,
    spread: str = "interval",
) -> list[Path]:
    """Writes the report to the directory `out`, and returns the paths of its files.

    Args:
        out: its other files are kept.
        store: an MLflow tracking URI, which is only read. The default is MLFLOW_TRACKING_URI, or
            else `mlflow.db`.
        study, reader, dataset, budget: each a name or a list of names. Only the results that match
            all of those that are given are reported.
        spread: what follows the ± of a score in a table: "interval", or "std" for the standard
            deviation over seeds.
    """
    if spread not in Spread:
        raise create_unknown_name_error("spread", spread, [member.value for member in Spread])
    output_directory = Path(out)
    if output_directory.exists() and not output_directory.is_dir():
        raise UserError(f"{output_directory}: expected an output directory, but it is a file")
    options = FilterOptions(study=study, reader=reader, dataset=dataset, budget=budget)
    files = render_report_files(load_report_contents(store, options), Spread(spread))
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_name, content in files.items():
        with atomic_write(output_directory / file_name) as temporary_path:
            temporary_path.write_bytes(content)
    return [output_directory / file_name for file_name in files]
