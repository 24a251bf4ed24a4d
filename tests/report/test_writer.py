import re
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
from harness.analysis.recipes import find_recipe_differences
from harness.errors import UserError
from harness.records.run import RunRecord
from harness.records.study_membership import PublishedResult
from harness.report.builder import build_document
from harness.report.contents import analyze_records
from harness.report.renderers.markdown import render_markdown
from harness.report.writer import render_csv_files
from harness.tracking.import_export import read_export
from harness.tracking.run_writer import save_record
from tests.helpers.records import make_question_set, make_run_record

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_published_report_matches_the_published_runs():
    records, question_sets = read_export(REPOSITORY_ROOT / "reports/runs")
    records = sorted(records, key=lambda record: record.id)
    runs = [record for record in records if isinstance(record, RunRecord)]
    contents = analyze_records(records, question_sets, find_recipe_differences(runs))
    markdown = render_markdown(build_document(contents))
    texts = {"leaderboard.md": markdown, **render_csv_files(contents)}

    directory = REPOSITORY_ROOT / "reports/published"
    is_up_to_date = all(text == (directory / name).read_text() for name, text in texts.items())
    assert is_up_to_date, "run `bash scripts/publish-report`"
    expected_names = {*texts, *re.findall(r"[\w-]+\.png", markdown)}
    assert {path.name for path in directory.glob("[!.]*")} == expected_names


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_default_report_leaves_a_clone_clean(store, run_cli):
    def run_git(*arguments):
        return subprocess.run(
            ["git", *arguments], check=True, capture_output=True, text=True
        ).stdout

    shutil.copy(REPOSITORY_ROOT / ".gitignore", ".gitignore")
    tracked_paths = ["reports/README.md", "reports/published/results.csv", "reports/runs/run.json"]
    for path in map(Path, tracked_paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("committed")
    run_git("init")
    save_record(store, make_run_record(), make_question_set())

    assert "reports/leaderboard.md" in run_cli("report", "--json").json["files"]
    unignored_paths = run_git("ls-files", "--others", "--exclude-standard").split()
    assert unignored_paths == [".gitignore", *tracked_paths]
    assert {Path(path).read_text() for path in tracked_paths} == {"committed"}


@pytest.mark.slow
def test_report_lists_all_of_2000_runs(store, run_cli):
    question_set = make_question_set(10_570)
    run_ids = []
    for study_index in range(10):
        for variant in "abcdefghijklmnopqrst":
            for seed in range(10):
                run = make_run_record(
                    variant, seed, question_count=10_570, study=f"study {study_index}"
                )
                save_record(store, run, question_set)
                run_ids.append(run.id)
    assert run_cli("report").status == 0
    for file_name in "leaderboard.md", "results.csv":
        text = Path("reports", file_name).read_text()
        assert all(run_id in text for run_id in run_ids)


def test_stored_runs_on_a_file_named_squad_get_no_published_scores(store, run_cli):
    for variant, f1 in ("a", 80.25), ("b", 70):
        claim = PublishedResult(f1=f1)
        run = make_run_record(variant, dataset="squad", claim=claim, source="A paper")
        save_record(store, run.replace(published=claim), make_question_set())
    assert run_cli("report").status == 0
    report = Path("reports/leaderboard.md").read_text()
    assert "squad-file" in report
    assert "published" not in report.lower()
    assert "about 500" not in report  # a caption states no count that the data may not have


def test_options_filter_every_file_and_invalid_ones_write_nothing(store, run_cli):
    for reader, budget in ("smarnet", "quick"), ("mpm", "quick"), ("mpm", "full"):
        save_record(store, make_run_record(reader=reader, budget=budget), make_question_set())
    errors = {
        ("--reader", "smarnett"): "did you mean 'smarnet'?",
        ("--study", "other"): "unknown study 'other'",
        ("--reader", "smarnet", "--budget", "full"): "no stored run matches",
        ("--out", "mlflow.db"): "it is a file",
    }
    for options, expected in errors.items():
        result = run_cli("report", *options)
        assert (result.status, expected in result.err) == (2, True), result.err
    with pytest.raises(UserError, match="did you mean 'std'"):
        harness.write_report(spread="sd")
    assert not Path("reports").exists()

    options = "--reader", "mpm", "--budget", "quick", "--dataset", "mine", "--study", "mine"
    assert "reports/table-*.tex" in run_cli("report", *options, "--spread", "std").out
    for pattern in "*.md", "*.csv", "*.tex":
        for path in Path("reports").glob(pattern):
            assert not re.search("smarnet|full", path.read_text()), path
    (table_path,) = Path("reports").glob("table-mine-*.tex")
    assert "standard deviation" in table_path.read_text()
