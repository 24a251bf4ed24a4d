"""Writes `harness-0.7.0.tar.xz`: what that release stores for tiny readers on generated text.

It runs only with 0.7.0 (commit bf3737b) on PYTHONPATH, as `python tests/released/generate.py`.
"""

import getpass
import json
import os
import runpy
import sqlite3
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.data.sample import generate
from harness.tracking.attempt import Attempt
from tests.files import write_jsonl

import harness
from harness.cli import main as run_cli
from harness.tracking.store import Store

DIRECTORY = Path(__file__).resolve().parent
PLUGIN_FILE = str(DIRECTORY / "fastqa_reader.py")
TRAINING = {"pipeline": "blank:en", "precision": "float32", "batch_size": 12, "learning_rate": 0.02}
TINY = TRAINING | {"hidden": 4, "word_width": 4}
READERS = {
    "smarnet": TINY,
    "smarnet-alike": TINY,
    "match-lstm": TINY,
    "mpm": TINY | {"perspectives": 2},
    "mpm-attention": TINY,
    "bidaf": TINY | {"highway_layers": 1, "characters": False},
    "transformer": TRAINING | {"model": "encoder", "max_length": 96},
    PLUGIN_FILE: TINY,
}
# The state of SOAP is quadratic in a layer's input size, so the word vectors are short.
INTERRUPTED = TINY | {"vectors": "vectors.txt", "characters": False, "pos": False, "hops": 1}
INTERRUPTED |= {"passes": 2, "dropout": 0.1, "excerpts": 0.5, "excerpt_tokens": 20}
INTERRUPTED_STEP = 5  # of 12: between two refreshes of the eigenvectors of SOAP
SEARCH = "[tune.space]\nlearning_rate = {low = 0.001, high = 0.1, log = true}\nhops = [1, 2]\n"


def run_study(reader, settings, **options):
    request = harness.Request(
        reader=reader, dataset="train.jsonl", dev=Path("dev.jsonl"), set=settings, **options
    )
    with ThreadPoolExecutor(1) as executor:
        return harness.run_study(request, executor)


def run_command(*arguments):
    sys.argv = ["harness", *arguments]
    with suppress(SystemExit):
        run_cli()


def interrupt_training(settings):
    """Returns the run as it ends without interruption, and leaves it unfinished in the store."""
    (run,) = run_study("smarnet", settings, store="sqlite:///../uninterrupted/mlflow.db").runs
    save_state = Attempt.keep_state
    steps = count(1)

    def save_and_interrupt(attempt, write):
        save_state(attempt, write)
        if next(steps) == INTERRUPTED_STEP:
            raise KeyboardInterrupt

    Attempt.keep_state = save_and_interrupt
    with suppress(KeyboardInterrupt):
        run_study("smarnet", settings, save_every=0)
    Attempt.keep_state = save_state
    return {"id": run.id, "settings": run.settings, "losses": [point.loss for point in run.curve]}


def generate_files():
    write_jsonl(Path("train.jsonl"), generate(0, 12))
    write_jsonl(Path("dev.jsonl"), generate(1, 3))
    write_jsonl(Path("other.jsonl"), generate(2, 2))
    runpy.run_path(DIRECTORY.parent / "helpers/encoder.py")["write_tiny_encoder"]("encoder")
    Path("vectors.txt").write_text("the 1 0 2\nof 0 1 1\nin 2 1 0\n")
    expected = {"checkpoints": {}}
    for reader, settings in READERS.items():
        (run,) = run_study(reader, settings).runs
        with Store().find(run.id).artifact("checkpoint") as checkpoint:
            predictor = harness.load(checkpoint, reader=reader if reader == PLUGIN_FILE else None)
        expected["checkpoints"][run.reader] = {
            "id": run.id,
            "directory": checkpoint.relative_to(Path.cwd()).as_posix(),
            "answers": [asdict(answer) for answer in predictor.answer_all(generate(2, 2))],
        }
    run_study("mpm-attention", TINY, study="ensemble", seeds=2)
    Path("search.toml").write_text(SEARCH)
    untuned = {name: value for name, value in TINY.items() if name != "learning_rate"}
    run_study("smarnet", untuned, study="search.toml", trials=2)
    run_command("evaluate", expected["checkpoints"]["smarnet-alike"]["id"], "other.jsonl")
    Path("predictions.json").write_text(json.dumps({"1-0-0": "fine linen"}))
    run_command("score", "dev.jsonl", "predictions.json", "--name", "external")
    expected["interrupted"] = {
        optimizer: interrupt_training(INTERRUPTED | {"optimizer": optimizer})
        for optimizer in ("adamw", "soap")
    }
    run_command("export", "export")
    Path("expected.json").write_text(json.dumps(expected))


def anonymize_database(path):
    """Replaces this machine's directory, host and user. A store opens wherever it is moved."""
    directory = path.parent.as_uri()
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for table, column in ("runs", "artifact_uri"), ("experiments", "artifact_location"):
            statement = f"update {table} set {column} = replace({column}, ?, 'file:///store')"
            database.execute(statement, (directory,))
        database.execute("update experiments set artifact_location = '' where name = 'Default'")
        database.execute("update runs set user_id = 'user' where user_id = ?", (getpass.getuser(),))
        database.execute("update tags set value = '0.000 0 1 host' where key = 'harness.pulse'")
        database.execute("vacuum")


def anonymize_member(member):
    if ".locks" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    with TemporaryDirectory() as temporary_directory:
        store_directory = Path(temporary_directory, "store").resolve()
        store_directory.mkdir()
        os.chdir(store_directory)
        generate_files()
        anonymize_database(store_directory / "mlflow.db")
        with tarfile.open(DIRECTORY / "harness-0.7.0.tar.xz", "w:xz", preset=9) as archive:
            archive.add(store_directory, ".", filter=anonymize_member)


if __name__ == "__main__":
    main()
