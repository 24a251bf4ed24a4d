import re
import shutil
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.records.benchmark import BenchmarkRecord
from harness.records.file_labels import redact_paths
from harness.records.tuning import TrialRecord, TuningRecord
from harness.tracking.run_lookup import resolve_run_names
from tests.helpers.records import make_run_record


def write_vectors(path, value):
    path.parent.mkdir(parents=True)
    path.write_text(f"the {value} 0 1\nwho 1 2 {value}\n")
    return path


def test_report_and_export_name_a_file_by_its_base_name_and_content(
    run_tiny_study, store, run_cli, tmp_path
):
    first_path = write_vectors(tmp_path / "private one/glove.txt", 1)
    second_path = write_vectors(tmp_path / "private two/glove.txt", 2)
    Path("grid.toml").write_text(f'[grid]\nvectors = ["{first_path}", "private two/glove.txt"]')
    settings = {"passes": 0, "kernels": "stock", "precision": "float32"}
    first_run, second_run = run_tiny_study("grid.toml", settings, reader="smarnet").runs
    assert re.fullmatch("glove.txt@[0-9a-f]{8}", first_run.overrides["vectors"])
    assert first_run.label != second_run.label
    assert second_run.study_memberships[0].reference == first_run.study_memberships[0].variant

    moved_directory = shutil.move(second_path.parent, tmp_path / "private moved")
    result = run_tiny_study(set=settings | {"vectors": str(moved_directory / "glove.txt")})
    assert result.reused == {second_run.id}
    assert result.runs[0].label == second_run.label

    assert run_cli("export", "output").status == 0
    assert run_cli("report", "--out", "output").status == 0
    for path in Path("output").iterdir():
        assert "private" not in path.name
        assert b"private" not in path.read_bytes(), path.name
    assert first_run.overrides["vectors"] in Path("output/leaderboard.md").read_text()
    for value in first_run.overrides["vectors"], first_path:
        ((resolved_run,),) = resolve_run_names(store, [f"vectors={value}"])
        assert resolved_run.id == first_run.id
    with pytest.raises(UserError, match="could be"):
        resolve_run_names(store, ["vectors=glove.txt"])


@pytest.mark.parametrize(
    "path", ["/home/private dir/glove.txt", "../private/glove.txt", r"C:\private\glove.txt"]
)
def test_paths_that_an_earlier_release_stored_are_redacted(path):
    settings = {"vectors": path, "model": "org/model", "hidden": 8}
    label = f"vectors={path} hidden=8"
    run = make_run_record(label, override_label=label, reference=f"vectors={path} × 2")
    run = run.replace(settings=settings, overrides=settings)
    benchmark = BenchmarkRecord(
        id=run.id,
        reader="smarnet",
        overrides=settings,
        device="cpu",
        machine=run.machine,
        batch_size=1,
        passages="",
    )
    tuning = TuningRecord(
        id=run.id,
        name="tuning",
        reader="smarnet",
        reader_version="1",
        budget="quick",
        override_label=label,
        data=run.data,
        tuning_budget="1 trials",
        trials=[TrialRecord(number=0, state="complete", settings=settings, f1=1, seconds=1)],
        best=settings,
    )
    for record in run, benchmark, tuning:
        text = redact_paths(record).model_dump_json()
        assert "private" not in text
        assert "org/model" in text
    redacted_run = redact_paths(run)
    file_label = redacted_run.settings["vectors"]
    assert file_label.startswith("glove.txt@")
    assert redacted_run.study_memberships[0].variant == f"vectors={file_label} hidden=8"
    assert redacted_run.study_memberships[0].reference == f"vectors={file_label} × 2"
    assert redact_paths(redacted_run) == redacted_run
