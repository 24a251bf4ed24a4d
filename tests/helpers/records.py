"""Records with simulated scores, for tests of the store and the report."""

import numpy as np

from harness.data.examples import GoldAnswer
from harness.experiments.run_scoring import build_question_set
from harness.records.base import DatasetInfo, HardwareInfo
from harness.records.run import LearningCurvePoint, ResourceUsage, RunRecord
from harness.records.study_membership import StudyMembership
from harness.utils.hashing import hash_json

QUESTIONS_PER_PASSAGE = 5
REFERENCE_VARIANT = "a"


def make_question_set(question_count=200):
    gold_answers = [
        GoldAnswer(
            f"q{index}", "Who?", ("an answer",), None, False, index // QUESTIONS_PER_PASSAGE, 120
        )
        for index in range(question_count)
    ]
    return build_question_set(hash_json(question_count), "SQuAD 1.1", gold_answers)


def make_question_sets():
    """Returns the default question set, by id."""
    question_set = make_question_set()
    return {question_set.id: question_set}


def make_run_record(
    variant=REFERENCE_VARIANT,
    seed=0,
    accuracy=0.6,
    *,
    question_count=200,
    reader="smarnet",
    budget="quick",
    dataset="mine",
    version="1",
    **membership_fields,
):
    """Returns a run that answers each question correctly with probability `accuracy`.

    `version` is the reader's version, the study's revision and the membership's timestamp.
    """
    run_id = hash_json(
        variant, seed, reader, budget, dataset, version, membership_fields.get("study")
    )
    is_correct = np.random.default_rng(int(run_id, 16)).random(question_count) < accuracy
    encoded_scores = " ".join(map(str, is_correct.astype(int)))
    is_reference = variant == REFERENCE_VARIANT
    default_membership_fields = {
        "study": "mine",
        "title": "",
        "group": reader,
        "study_revision": version,
        "variant": variant,
        "reference": None if is_reference else REFERENCE_VARIANT,
        "position": 0 if is_reference else 1,
        "created_at": float(version),
    }
    membership = StudyMembership(**default_membership_fields | membership_fields)
    return RunRecord(
        id=run_id,
        training_id=run_id,
        configuration_id=hash_json(variant, reader, budget, dataset, version, membership.study),
        reader=reader,
        budget=budget,
        seed=seed,
        reader_version=version,
        overrides={} if is_reference else {"setting": variant},
        settings={f"setting_{index}": index for index in range(36)},
        data=DatasetInfo(
            name=dataset,
            fingerprint=hash_json(dataset),
            scored_on="dev",
            evaluation_set_id=hash_json(question_count),
        ),
        study_memberships=[membership],
        scores={"exact_match": 100 * is_correct.mean(), "f1": 100 * is_correct.mean()},
        cost=ResourceUsage(parameters=1000, train_seconds=10, train_qps=100),
        machine=HardwareInfo(hardware="a processor", precision="float32", threads=1),
        curve=[
            LearningCurvePoint(questions=step, seconds=step, loss=1, exact_match=step, f1=step)
            for step in (10, 20)
        ],
        exact_match=encoded_scores,
        f1=encoded_scores,
    )


def make_variant_runs(variant, f1_scores, **fields):
    """Returns a run for each of `f1_scores`, which it gets on every question, in percent."""
    return [
        make_run_record(variant, seed, **fields).replace(
            f1=" ".join([f"{f1 / 100:.6f}"] * 200), scores={"exact_match": 0, "f1": f1}
        )
        for seed, f1 in enumerate(f1_scores)
    ]
