import itertools
import math

import numpy as np
import pytest
import torch

from harness.data.datasets.sample import generate_sample_examples
from harness.training.loop import TrainingState, load_training_state, run_training_loop
from tests.helpers.batches import make_collator, make_example, make_reader, needs_gpu
from tests.helpers.training import make_trainer


class InterruptError(Exception):
    pass


class CheckpointCallback:
    def __init__(self, path, max_saves=math.inf):
        self.path = path
        self.max_saves = max_saves
        self.save_counter = itertools.count(1)

    def on_progress(self, fraction):
        pass

    def on_validation(self, point, is_last):
        pass

    def on_checkpoint(self, save):
        save(self.path)
        if next(self.save_counter) >= self.max_saves:
            raise InterruptError


def skip_validation(reader):
    return 0, 0


@pytest.mark.parametrize("optimizer", ["adamw", "adadelta", "soap"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_resuming_and_thread_count_change_no_weight(optimizer, device, tmp_path):
    collator = make_collator(
        generate_sample_examples(0, 6),
        batch_size=8,
        micro_batch=4,
        passes=2,
        optimizer=optimizer,
        excerpts=0.6,
        excerpt_tokens=20,
    )

    def train(threads, callback, resume=False):
        reader = make_reader("smarnet", collator, dropout=0.2)
        trainer = make_trainer(reader, collator, device, threads=threads, seed=3)
        state = load_training_state(trainer, callback.path) if resume else TrainingState()
        run_training_loop(trainer, np.arange(36), skip_validation, callback, state, save_every=0)
        return trainer.state_dict(), [point.loss for point in state.curve]

    uninterrupted = train(1, CheckpointCallback(tmp_path / "uninterrupted"))
    with pytest.raises(InterruptError):
        train(2, CheckpointCallback(tmp_path / "state", max_saves=4))
    resumed = train(2, CheckpointCallback(tmp_path / "state"), resume=True)
    torch.testing.assert_close(resumed, uninterrupted, atol=0, rtol=0)


def test_first_steps_read_excerpts_and_last_steps_complete_passages(tmp_path):
    examples = [make_example("Which?", "Filler text. " * 10 + "A heron.", "heron")]
    collator = make_collator(examples, passes=4, excerpts=0.75, excerpt_tokens=9)
    reader = make_reader("mpm-plain", collator)
    lengths = []
    reader.register_forward_pre_hook(lambda _, args: lengths.append(int(args[0].passage.lengths)))
    callback = CheckpointCallback(tmp_path / "state")
    trainer = make_trainer(reader, collator)
    run_training_loop(trainer, np.arange(1), skip_validation, callback, TrainingState())
    assert lengths == [9, 9, 9, 33]


def test_ema_weights_apply_only_inside_the_context():
    collator = make_collator(generate_sample_examples(0, 1), averaging=0.05)
    trainer = make_trainer(make_reader("mpm-plain", collator), collator)
    parameter = trainer.parameters[0].detach()
    history = []
    for step in range(2):
        trainer.train_step(np.arange(6), step, 0.01)
        history.append(parameter.clone())
    with trainer.use_ema_weights():
        torch.testing.assert_close(parameter, 0.05 * history[0] + 0.95 * history[1])
    assert torch.equal(parameter, history[1])
