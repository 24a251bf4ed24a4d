import numpy as np
import pytest
import spacy
from spacy.vectors import Vectors

import harness
from harness.config.settings import Settings
from harness.data.collation import BatchCollator
from harness.data.datasets.registry import open_dataset
from harness.data.preparation import fingerprint_setting, prepare_dataset
from tests.helpers.batches import collate_all, make_corpus, make_example
from tests.helpers.files import write_text_file
from tests.helpers.planning import plan_run_spec


@pytest.fixture(scope="module")
def pipeline_path(tmp_path_factory):
    pipeline = spacy.blank("fi")
    data = np.random.default_rng(0).normal(1, 1, (500, 10)).astype(np.float32)
    pipeline.vocab.vectors = Vectors(
        strings=pipeline.vocab.strings, data=data, mode="floret", minn=3, maxn=4, hash_count=2
    )
    path = tmp_path_factory.mktemp("floret")
    pipeline.to_disk(path)
    return str(path)


def assert_tokens_have_spacy_vectors(collator, pipeline_path):
    vocabulary = spacy.load(pipeline_path).vocab
    batch = collate_all(collator)
    for text in batch.passage, batch.question:
        string = text.strings[0].replace("\ud800", "\ufffd")
        words = [string[start:end] for start, end in text.offsets[0].tolist()]
        expected = np.stack([vocabulary[word].vector for word in words])
        expected -= vocabulary.vectors.data.mean(0)
        expected /= np.sqrt(np.square(expected).mean(1, keepdims=True))
        np.testing.assert_allclose(batch.vectors[text.words[0]], expected, atol=3e-3)


def test_training_and_dev_words_have_the_pipelines_vectors(pipeline_path, sample_dataset_path):
    settings = Settings(pipeline=pipeline_path)
    prepared = prepare_dataset(open_dataset(str(sample_dataset_path)), settings)
    for collator in BatchCollator.create_train_dev_collators(prepared, settings):
        assert_tokens_have_spacy_vectors(collator, pipeline_path)


def test_checkpoint_gives_unseen_words_their_vectors(pipeline_path, run_tiny_study, store):
    (run,) = run_tiny_study(reader="mpm-plain", set={"pipeline": pipeline_path}).runs
    with store.get_finished_run(run.id).open_artifact("checkpoint") as directory:
        predictor = harness.load(directory)
    example = make_example("Mikä?", "Epäjärjestelmällisyydellään Mikä mikä 1854–1855 \ud800 talo")
    collator = predictor.members[0].create_collator(make_corpus([example], pipeline_path))
    assert_tokens_have_spacy_vectors(collator, pipeline_path)
    assert predictor.answer(example.question, example.context).text


def test_only_runs_on_floret_vectors_have_new_ids(pipeline_path, store, tmp_path):
    vector_path = write_text_file(tmp_path / "vectors.txt", "a 1 2\n")
    spacy.blank("fi").to_disk(tmp_path / "plain")
    for settings, keeps_id in [
        ({"pipeline": pipeline_path}, False),
        ({"pipeline": pipeline_path, "vectors": str(vector_path)}, True),
        ({"pipeline": str(tmp_path / "plain")}, True),
    ]:
        spec = plan_run_spec(store, reader="mpm-plain", set=settings)
        hashed_settings = spec.settings | {
            name: fingerprint_setting(path) for name, path in settings.items()
        }
        # With hashes in place of paths, the pipeline cannot be inspected, as it was not in 0.7.0.
        released_spec = plan_run_spec(store, reader="mpm-plain", set=hashed_settings)
        assert (spec.training_id == released_spec.training_id) == keeps_id
