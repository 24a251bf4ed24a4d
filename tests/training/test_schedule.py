import numpy as np
import pytest

from harness.config.settings import Settings
from harness.data.datasets.sample import generate_sample_examples
from harness.training.schedule import (
    compute_learning_rate,
    count_epochs,
    count_steps,
    iter_batch_indices,
    select_training_questions,
)
from tests.helpers.batches import make_collator, make_example


def test_questions_without_a_visible_answer_are_skipped():
    examples = [make_example("Q?", "a b c d", answer) for answer in ("a", "d", "missing", None)]
    collator = make_collator([*examples, make_example("", "a", "a")], max_passage_tokens=3)
    assert select_training_questions(collator, np.zeros(5, bool)).tolist() == [0, 3]


@pytest.mark.parametrize("epoch_settings", [{"passes": 2}, {"min_steps": 8}])
def test_each_epoch_has_every_question_once_in_a_seeded_order(epoch_settings):
    collator = make_collator(generate_sample_examples(0, 9), batch_size=8, **epoch_settings)
    questions = np.arange(3, 53)
    batches = list(iter_batch_indices(collator, questions, seed=0))
    order = np.concatenate(batches).tolist()
    other_order = np.concatenate(list(iter_batch_indices(collator, questions, seed=1))).tolist()
    assert len(batches) == count_steps(len(questions), collator.settings) == 14
    assert sorted(order[:50]) == sorted(order[50:]) == questions.tolist()
    assert order != other_order


@pytest.mark.parametrize(
    "question_count, passes, expected_epochs",
    [(1, 1, 100), (380, 1, 13), (380, 20, 20), (4752, 1, 2), (4753, 1, 1), (380, 0, 0), (0, 1, 1)],
)
def test_epoch_count_is_the_smallest_that_reaches_min_steps(
    question_count, passes, expected_epochs
):
    settings = Settings(passes=passes, min_steps=100, batch_size=48)
    assert count_epochs(question_count, settings) == expected_epochs


@pytest.mark.parametrize(
    "step, expected_factor", [(0, 1 / 30), (29, 1), (500, 1), (750, 0.5), (999, 0.002)]
)
def test_linear_schedule_warms_up_and_decays_over_the_second_half(step, expected_factor):
    learning_rate = compute_learning_rate(step, 1000, Settings(learning_rate=0.01))
    assert learning_rate == pytest.approx(0.01 * expected_factor)
    assert compute_learning_rate(step, 1000, Settings(learning_rate=1, schedule="constant")) == 1
