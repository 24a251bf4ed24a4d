import json
import os
import shutil
import stat
from pathlib import Path

import pytest
import spacy

import harness
from harness.errors import UserError
from harness.tracking.run_writer import RunWriter
from tests.helpers.plugins import write_plugin

QUESTION = "Where do herons nest?", "Herons nest by the weir."
FILE_SETTINGS = ["pipeline", "vectors", "lexicon"]


def test_checkpoint_predicts_after_its_files_move_and_the_cache_is_deleted(
    run_tiny_study, store, run_cli, sample_dataset_path, tmp_path, monkeypatch
):
    Path("old").mkdir()
    Path("old/vectors").write_text("the 1 0 2\nweir 0 1 0\n")
    Path("old/lexicon").write_text("heron")
    spacy.blank("en").to_disk("old/pipeline")
    field = "lexicon: Annotated[str, Mark.FILE] = ''"
    reader = str(write_plugin(tmp_path, init="open(config.lexicon).close()", field=field))
    settings = {name: str(tmp_path / "old" / name) for name in FILE_SETTINGS}
    (run,) = run_tiny_study(reader=reader, set=settings).runs
    with store.get_finished_run(run.id).open_artifact("checkpoint") as directory:
        shutil.copytree(directory, "checkpoint")
    expected = harness.load("checkpoint", reader=reader).answer(*QUESTION)
    Path("old").rename("new")
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "empty"))

    paths = {}
    for name in FILE_SETTINGS:
        with pytest.raises(UserError, match=f"--set {name}=PATH"):
            harness.load("checkpoint", reader=reader, set=paths)
        paths[name] = f"new/{name}"
    assert harness.load("checkpoint", reader=reader, set=paths).answer(*QUESTION) == expected
    for invalid_paths, message in [
        ({"vectors": "new/lexicon"}, "content of new/lexicon differs"),
        ({"lexicon": "new/vectors"}, "content of new/vectors differs"),
        ({"vectors": "missing"}, "no such file"),
        ({"hidden": "4"}, "only the path"),
    ]:
        with pytest.raises(UserError, match=message):
            harness.load("checkpoint", reader=reader, set=paths | invalid_paths)

    options = ["--reader", reader, *(f"--set={name}={path}" for name, path in paths.items())]
    for command in "predict", "explain", "evaluate":
        result = run_cli(command, run.id, sample_dataset_path, *options)
        assert result.status == 0, result.err

    metadata_path = Path("checkpoint/checkpoint.json")  # as 0.7.0 stored it
    metadata = json.loads(metadata_path.read_text())
    del metadata["file_hashes"]
    metadata_path.write_text(json.dumps(metadata))
    assert harness.load("checkpoint", reader=reader, set=paths).answer(*QUESTION) == expected


def test_stored_and_cached_files_have_the_mode_of_the_umask(run_tiny_study, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    mode_by_name = {}
    finish = RunWriter.finish

    def record_modes():
        for path in tmp_path.rglob("*.safetensors"):
            mode_by_name[path.relative_to(tmp_path)] = stat.S_IMODE(path.stat().st_mode)

    def record_modes_and_finish(*arguments):
        record_modes()  # finishing deletes the training state
        finish(*arguments)

    monkeypatch.setattr(RunWriter, "finish", record_modes_and_finish)
    previous_umask = os.umask(0o027)
    try:
        assert not run_tiny_study(reader="mpm-plain").failures
    finally:
        os.umask(previous_umask)
    record_modes()
    assert len(mode_by_name) >= 4  # weights, state, and the stored and cached language models
    assert set(mode_by_name.values()) == {0o640}
