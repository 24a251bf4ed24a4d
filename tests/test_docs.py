"""Runs the examples in the docs, with small files and readers instead of the large ones."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness.config.settings import Settings
from harness.data.datasets.sample import generate_sample_examples
from tests.helpers.files import format_table, write_text_file

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "reports/README.md",
    *sorted((REPOSITORY_ROOT / "docs").glob("*.md")),
]


def extract_code_blocks(page_name, language):
    text = (REPOSITORY_ROOT / "docs" / page_name).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def list_heading_anchors(page):
    """Returns the anchors that GitHub gives the headings of `page`."""
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_relative_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / relative_path if relative_path else page
        if not target.exists() or (anchor and anchor not in list_heading_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_every_setting_is_documented():
    text = (REPOSITORY_ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    "study_text", extract_code_blocks("studies.md", "toml"), ids=["variants", "tuning"]
)
def test_study_file_example_runs(study_text, run_tiny_study):
    study_path = write_text_file(Path("mine.toml"), study_text)
    result = run_tiny_study(study_path, {"hidden": ...}, reader="smarnet", seeds=1)
    assert result.runs
    assert not result.failures


@pytest.mark.slow
@pytest.mark.parametrize("page_name", ["studies.md", "data.md"])
def test_shell_and_python_examples_run(page_name, run_cli, store, sample_dataset_path, capsys):
    write_text_file(Path("train.csv"), format_table(generate_sample_examples(0, 12)))
    write_text_file(Path("dev.csv"), format_table(generate_sample_examples(1, 3)))
    scripts = extract_code_blocks(page_name, "sh") + extract_code_blocks("storage.md", "sh")
    for command in "".join(scripts).splitlines():
        _, *arguments = shlex.split(command, comments=True)
        if arguments[0] == "ui":
            continue  # it serves until it is interrupted
        if arguments[0] == "run":
            arguments += ["--set", "pipeline=blank:en", "--set", "hidden=4"]
            if "--train" not in arguments and "--dataset" not in arguments:
                arguments += ["--dataset", sample_dataset_path]
        result = run_cli(*arguments)
        assert result.status == 0, (arguments, result.err)
    for code in extract_code_blocks(page_name, "python"):
        with store.search_runs()[0].open_artifact("checkpoint") as artifact_path:
            shutil.copytree(artifact_path, "checkpoint")
        exec(code, {})
        assert "Answer(text=" in capsys.readouterr().out
