from dataclasses import replace
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants as hub_constants

from harness.analysis.recipes import find_recipe_differences
from harness.config.resolution import resolve_config
from harness.conformance.checks import run_reader_checks
from harness.data.datasets.sample import generate_sample_examples
from readers import registry
from tests.helpers.batches import collate_all, make_collator, make_example
from tests.helpers.encoder import write_tiny_encoder
from tests.helpers.files import write_jsonl
from tests.helpers.http import serve_json
from tests.helpers.planning import plan_run_spec
from tests.helpers.records import make_run_record


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    overrides = {"model": write_tiny_encoder(tmp_path_factory.mktemp("encoder")), "max_length": 128}
    return resolve_config(registry.load_reader_spec("transformer"), overrides)


def test_transformer_passes_the_conformance_checks(config):
    assert [result for result in run_reader_checks(config) if result.error_message] == []


def test_token_has_the_logits_of_its_first_and_last_subwords(config):
    collator = make_collator([make_example("a?", "one three")])
    reader = config.spec.model(config.reader_config, collator.inputs).eval()
    (pointer,) = reader(collate_all(collator))
    expected = reader.encoder(**reader.tokenizer("a?", "one three", return_tensors="pt"))
    torch.testing.assert_close(pointer.start[0], expected.start_logits[0, [4, 7]])
    torch.testing.assert_close(pointer.end[0], expected.end_logits[0, [6, 11]])


def test_lone_surrogate_is_read_as_the_replacement_character(config):
    def compute_start_logits(character):
        collator = make_collator([make_example(f"a {character}?", f"one {character} three")])
        reader = config.spec.model(config.reader_config, collator.inputs).eval()
        return reader(collate_all(collator))[0].start

    assert compute_start_logits("\ud83d").equal(compute_start_logits("\ufffd"))


def find_differences(spec, **data_fields):
    """Returns what the report would list as the earlier recipe of a run of `spec`."""
    fields = {"settings": spec.settings, "overrides": spec.overrides}
    run = make_run_record(reader=spec.reader).replace(
        **fields, data=spec.data.replace(**data_fields)
    )
    return find_recipe_differences([run])


def test_no_answer_logit_is_used_if_training_questions_are_unanswerable(config, store):
    examples = generate_sample_examples(0, 10)
    settings = {"model": config.reader_config.model, "passes": 0}
    for count in 0, 30:
        unanswerable = [replace(example, answers=(), mentions=()) for example in examples[:count]]
        path = write_jsonl(Path("train.jsonl"), unanswerable + examples[count:])
        spec = plan_run_spec(store, reader="transformer", dataset=str(path), set=settings)
        assert spec.settings["null_piece"] == (count > 0)
        assert spec.settings["revision"] is None
        model_name, _, content_hash = spec.overrides["model"].partition("@")
        assert content_hash and model_name == Path(settings["model"]).name
        assert spec.overrides | {"model": settings["model"]} == settings
        assert not find_differences(spec, counts={"train_unanswerable": count})
        assert not find_differences(spec, counts={})  # as in an evaluation


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache of hub models, with the hub offline."""
    monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


@pytest.mark.slow
def test_updated_hub_model_gets_new_runs_under_the_same_label(store, hub_cache, monkeypatch):
    def plan_hub_run():
        return plan_run_spec(store, reader="transformer", set={"model": "team/encoder"})

    model_info = {"id": "team/encoder", "sha": "a" * 40}
    with serve_json(model_info) as url, monkeypatch.context() as patch:
        patch.setattr(hub_constants, "ENDPOINT", url)
        patch.setattr(hub_constants, "HF_HUB_OFFLINE", False)
        old_spec = plan_hub_run()
        assert plan_hub_run().id == old_spec.id
        model_info["sha"] = "b" * 40
        new_spec = plan_hub_run()
    assert new_spec.training_id != old_spec.training_id
    assert new_spec.label == old_spec.label
    assert plan_hub_run().id == new_spec.id  # offline


def test_pinned_commit_is_loaded_after_its_branch_moves(store, hub_cache):
    repository = hub_cache / "models--team--encoder"
    write_tiny_encoder(repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    spec = plan_run_spec(store, reader="transformer", set={"model": "team/encoder"})
    assert not find_differences(spec)
    (repository / "refs/main").write_text("b" * 40)
    config = resolve_config(registry.load_reader_spec("transformer"), spec.settings)
    assert config.spec.model(config.reader_config, None).encoder.config.hidden_size == 8
