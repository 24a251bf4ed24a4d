"""Computes the values that the golden files hold, from the settings that they hold."""

import json
from pathlib import Path

import numpy as np
import torch

from harness.config.resolution import resolve_stored_config
from harness.config.settings import Settings
from harness.data.collation import BatchCollator
from harness.data.datasets.registry import open_dataset
from harness.data.datasets.sample import generate_sample_examples
from harness.data.preparation import prepare_dataset
from harness.experiments.identity import TRAINING_VERSION
from harness.plugins.factory import build_reader
from harness.plugins.probe import compute_probe_outputs
from harness.runtime.context import ComputeContext
from harness.training.loop import TrainingState, run_training_loop
from harness.training.optimizers import build_optimizer
from harness.training.schedule import select_training_questions
from readers import registry
from readers.interface import LAYERS_VERSION
from tests.helpers.batches import make_collator
from tests.helpers.encoder import write_tiny_encoder
from tests.helpers.training import make_trainer

GOLDEN_DIRECTORY = Path(__file__).parent
READER_FILES = sorted((GOLDEN_DIRECTORY / "readers").glob("*.json"))
TRAINING_FILES = sorted((GOLDEN_DIRECTORY / "training").glob("*.json"))
REGENERATE = "run `python -m tests.golden.regenerate`"

_PLUGIN_FILE = GOLDEN_DIRECTORY.parent / "released/fastqa_reader.py"
# The harness's settings in a reader's first steps, fixed so that a new default changes no file.
STEP_SETTINGS = {
    "precision": "float32",
    "optimizer": "adamw",
    "weight_decay": 0.01,
    "clip": 5.0,
    "micro_batch": 4,
}


def load_case(path):
    return json.loads(path.read_text())


def load_spec(name):
    if name in registry.BUILT_IN:
        return registry.load_reader_spec(name)
    (spec,) = registry.load_specs_from_file(_PLUGIN_FILE)
    return spec


def get_default_settings(name):
    """Returns the reader's default settings, at the size of the golden cases."""
    defaults = load_spec(name).config.model_dump(mode="json")
    small = {"hidden": 12, "max_length": 96}
    return defaults | {key: value for key, value in small.items() if key in defaults}


def has_default_settings(case):
    config = resolve_stored_config(load_spec(case["reader"]), case["settings"]).reader_config
    return config.model_dump(mode="json") == get_default_settings(case["reader"])


def get_versions(case):
    """Returns the current value of each version that the case's values depend on."""
    versions = {"TRAINING_VERSION": TRAINING_VERSION}
    if case.get("reader") in registry.BUILT_IN:
        versions["reader"] = load_spec(case["reader"]).version
    elif "reader" in case:
        versions["LAYERS_VERSION"] = LAYERS_VERSION
    return versions


def summarize_weights(reader):
    """Returns each tensor's shape, RMS and random projection, which any of its values affects."""
    summaries = {}
    for name, tensor in reader.state_dict().items():
        values = tensor.double().flatten().numpy()
        direction = np.random.RandomState(0).standard_normal(len(values))
        statistics = np.array([np.linalg.norm(values), values @ direction])
        statistics /= np.sqrt(max(len(values), 1))
        summaries[name] = [list(tensor.shape), *statistics.round(7).tolist()]
    return summaries


def measure_reader(case, temporary_directory):
    """Returns a reader's initial weights, its outputs on the probe batch and its first losses."""
    settings = case["settings"] | STEP_SETTINGS
    if case["reader"] == "transformer":
        settings["model"] = write_tiny_encoder(temporary_directory)
    spec = load_spec(case["reader"])
    config = resolve_stored_config(spec, settings)
    collator = make_collator(generate_sample_examples(0, 3), **STEP_SETTINGS)
    reader = build_reader(spec, config.reader_config, config.settings, collator.inputs, 0)
    weights = summarize_weights(reader)
    trainer = make_trainer(reader, collator)
    losses = [trainer.train_step(np.arange(0, 18, 3), step, 0.005).item() for step in range(4)]
    return {
        "weights": weights,
        "outputs": compute_probe_outputs(spec, config.reader_config),
        "losses": losses,
    }


def _measure_optimizer(case):
    """The gradients have full rank, so that no eigenvector of SOAP depends on rounding."""
    settings = Settings(**case["settings"])
    rng = np.random.RandomState(0)
    parameters = [torch.tensor(rng.standard_normal(shape)).float() for shape in ((4, 4), (3,))]
    optimizer = build_optimizer(parameters, settings, ComputeContext.from_settings("cpu", settings))
    values = {}
    for step in range(1, 21):
        for parameter in parameters:
            parameter.grad = torch.tensor(rng.standard_normal(parameter.shape)).float()
        optimizer.step()
        if step in (1, 2, 5, 20):
            values[f"weights after step {step}"] = torch.cat(
                [parameter.flatten() for parameter in parameters]
            ).tolist()
    return values


class _NullCallback:
    def on_progress(self, fraction):
        pass

    def on_validation(self, point, is_last):
        pass

    def on_checkpoint(self, save):
        pass


def _measure_training_loop(case):
    """Covers data preparation, sampling, excerpts, the schedule, clipping and the EMA."""
    config = resolve_stored_config(load_spec(case["reader"]), case["settings"])
    prepared = prepare_dataset(open_dataset("sample"), config.settings)
    collator, _ = BatchCollator.create_train_dev_collators(prepared, config.settings)
    questions = select_training_questions(collator, prepared.load_validation_mask())
    reader = build_reader(config.spec, config.reader_config, config.settings, collator.inputs, 1)
    trainer = make_trainer(reader, collator, seed=1)
    state = TrainingState()
    run_training_loop(trainer, questions, lambda _: (0, 0), _NullCallback(), state)
    with trainer.use_ema_weights() as averaged_reader:
        _, rms, projection = summarize_weights(averaged_reader)["embed.words.weight"]
    return {
        "question indices": questions.tolist(),
        "losses": [point.loss for point in state.curve],
        "averaged weights": [rms, projection],
    }


def measure_training(case):
    """Returns lists of numbers by name: of the training loop if the case names a reader."""
    return _measure_training_loop(case) if "reader" in case else _measure_optimizer(case)
