from pathlib import Path

import pytest
import torch

from harness.config.resolution import resolve_config
from harness.errors import UserError
from harness.experiments.identity import compute_run_ids
from harness.plugins.discovery import find_plugins
from harness.plugins.versioning import compute_probe, resolve_checkpoint_config, verify_probes
from tests.helpers.plugins import find_line_number, write_plugin

SCALE_LOGITS = "x = self.config.scale * x"


@pytest.fixture
def edit_plugin(tmp_path):
    """Rewrites a plugin that declares version 1, and returns it."""

    def edit(**edits):
        (plugin,) = find_plugins(str(write_plugin(tmp_path, **{"version": 1} | edits)))
        return plugin

    return edit


def compute_id(plugin, **overrides):
    config = resolve_config(plugin.load_spec(), overrides)
    return compute_run_ids(plugin, config, data_fingerprint="0", budget="quick", seed=0).run_id


def probe_plugin(plugin, **overrides):
    return compute_probe(plugin, resolve_config(plugin.load_spec(), overrides).reader_config)


@pytest.mark.parametrize(
    "edits",
    [
        {"forward": "logits = x; x = logits / 3 * 3"},
        {"forward": SCALE_LOGITS, "field": "scale: float = 1.0"},
        {"field": "lexicon: Annotated[str | None, Mark.FILE] = None"},
    ],
    ids=["refactoring", "new setting", "new file setting"],
)
def test_edit_that_keeps_outputs_keeps_ids_and_is_accepted(edits, edit_plugin):
    original = edit_plugin()
    run_id = compute_id(original, hidden=4)
    probe = probe_plugin(original, hidden=4)
    edited = edit_plugin(**edits)
    verify_probes(edited, [probe])
    assert compute_id(edited, hidden=4) == run_id != compute_id(edited)


def test_added_setting_keeps_ids_at_its_previous_value(edit_plugin):
    original = edit_plugin()
    run_id = compute_id(original)
    probe = probe_plugin(original)
    field = "scale: Annotated[float, Added(previous=1.0)] = 2.0"
    edited = edit_plugin(field=field, forward=SCALE_LOGITS)
    verify_probes(edited, [probe])
    assert compute_id(edited, scale=1) == run_id != compute_id(edited)
    config = resolve_checkpoint_config(edited, version="1", settings=probe.baseline, probe=probe)
    assert config.reader_config.scale == 1


def test_removed_setting_keeps_ids_and_checkpoints_that_had_its_default(edit_plugin):
    original = edit_plugin(field="scale: float = 1.0", forward=SCALE_LOGITS)
    run_id = compute_id(original)
    probes = [probe_plugin(original), probe_plugin(original, scale=2)]
    edited = edit_plugin()
    verify_probes(edited, probes)
    assert compute_id(edited) == run_id
    stored = {"version": "1", "settings": probes[0].baseline, "probe": probes[0]}
    assert resolve_checkpoint_config(edited, **stored).reader_config == edited.load_spec().config


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"forward": "x = 1.02 * x"}, "outputs on a fixed batch with hidden=4 changed"),
        ({"init": "self.out.bias.data.zero_()"}, "outputs on a fixed batch"),
        ({"forward": "x = x.tanh() if self.config.hidden == 4 else x"}, "with hidden=4 changed"),
        ({"forward": SCALE_LOGITS, "field": "scale: float = 2.0"}, "annotate scale with Added"),
        ({"field": "word_width: int = 9"}, "the default of word_width changed from 8 to 9"),
    ],
)
def test_change_of_behaviour_under_one_version_is_refused(edits, cause, edit_plugin):
    probe = probe_plugin(edit_plugin(), hidden=4)
    with pytest.raises(UserError, match=cause) as raised:
        verify_probes(edit_plugin(**edits), [probe])
    assert "increment `version`" in str(raised.value)


def test_change_in_a_zero_initialized_branch_is_refused(edit_plugin):
    init = "self.gain = nn.Parameter(torch.zeros(()))"
    probe = probe_plugin(edit_plugin(init=init, forward="x = x + self.gain * x"))
    with pytest.raises(UserError, match="outputs on a fixed batch"):
        verify_probes(edit_plugin(init=init, forward="x = x - self.gain * x"), [probe])


def test_exception_in_an_edited_reader_names_its_line(edit_plugin):
    probe = probe_plugin(edit_plugin())
    edited = edit_plugin(forward="x = undefined")
    line_number = find_line_number(edited.file, "undefined")
    with pytest.raises(UserError, match=rf"NameError.*small.py:{line_number}\)"):
        verify_probes(edited, [probe])


def test_nondeterministic_reader_is_not_refused(edit_plugin, caplog):
    init = "self.out.weight.data += torch.tensor(list(os.urandom(32))) / 255"
    probe = probe_plugin(edit_plugin(init=init))
    verify_probes(edit_plugin(init=init, forward="pass"), [probe])
    assert "is not deterministic" in caplog.text


def test_changed_file_content_changes_the_id_and_is_not_refused(edit_plugin, tmp_path):
    scale_file = tmp_path / "scale.txt"
    scale_file.write_text("1")
    plugin = edit_plugin(
        field=f"scale_file: Annotated[str, Mark.FILE] = {str(scale_file)!r}",
        forward="import pathlib; x = x * float(pathlib.Path(self.config.scale_file).read_text())",
    )
    run_id = compute_id(plugin)
    probe = probe_plugin(plugin)
    scale_file.write_text("2.5")
    verify_probes(plugin, [probe])
    assert compute_id(plugin) != run_id


def test_probe_leaves_the_global_generator_unchanged(edit_plugin):
    rng_state = torch.get_rng_state()
    assert probe_plugin(edit_plugin()).outputs
    assert torch.get_rng_state().equal(rng_state)


def test_unversioned_plugin_is_trained_again_with_the_reason(run_tiny_study, tmp_path, caplog):
    (original_run,) = run_tiny_study(reader=str(write_plugin(tmp_path))).runs
    commented = run_tiny_study(reader=str(write_plugin(tmp_path, "# a comment")))
    assert commented.reused == {original_run.id}
    assert "trained again" not in caplog.text
    edited = run_tiny_study(reader=str(write_plugin(tmp_path, forward="x = 2 * x")))
    assert not edited.reused
    assert edited.runs[0].configuration_id != original_run.configuration_id
    assert "reader small is trained again: source hash changed from" in caplog.text


def test_versioned_plugin_keeps_its_runs_and_tuning_until_its_outputs_change(
    run_tiny_study, run_cli, tmp_path
):
    Path("search.toml").write_text("[tune.space]\nlearning_rate = [0.01]\n")
    reader = str(write_plugin(tmp_path, version=1))
    original = run_tiny_study("search.toml", reader=reader, trials=1)
    run_ids = {run.id for run in original.runs}
    predict = "predict", min(run_ids), "--question", "Who?", "--context", "Ana", "--reader", reader

    write_plugin(tmp_path, forward=SCALE_LOGITS, field="scale: float = 1.0", version=1)
    refactored = run_tiny_study("search.toml", reader=reader, trials=1)
    assert refactored.reused == run_ids
    assert refactored.tunings == original.tunings
    assert run_tiny_study(reader=reader, tuned=True).reused <= run_ids
    assert run_cli(*predict).status == 0

    write_plugin(tmp_path, forward="x = 2 * x", version=1)
    with pytest.raises(UserError, match="changed under version 1; increment `version`"):
        run_tiny_study(reader=reader, seeds=2)
    assert "changed under version 1" in run_cli(*predict).err

    write_plugin(tmp_path, forward="x = 2 * x", version=2)
    assert not run_tiny_study(reader=reader).reused
    result = run_cli(*predict)
    assert result.status == 0
    assert "version changed from 1 to 2" in result.err


def test_evaluation_of_edited_code_is_refused(
    run_tiny_study, run_cli, store, sample_dataset_path, tmp_path
):
    reader = write_plugin(tmp_path)
    (run,) = run_tiny_study(reader=str(reader)).runs
    write_plugin(tmp_path, forward="x = -x")
    result = run_cli("evaluate", run.id, sample_dataset_path, "--reader", reader)
    assert result.status == 2
    assert "source hash changed" in result.err
    assert len(store.search_runs(None)) == 1
