from harness.analysis.leaderboards import build_leaderboards
from harness.records.base import DatasetInfo
from harness.utils.hashing import hash_json
from tests.helpers.records import make_question_sets, make_run_record


def list_ranked_runs(records):
    """Returns, for each leaderboard, the runs of each row."""
    leaderboards = build_leaderboards(records, make_question_sets(), {})
    return [[group.runs for group in leaderboard.ranking] for leaderboard in leaderboards]


def test_each_dataset_and_budget_is_ranked_separately():
    weak = make_run_record(reader="weak", accuracy=0.2)
    strong = make_run_record()
    other_budget = make_run_record(budget="full")
    other_dataset = make_run_record(dataset="other")
    assert list_ranked_runs([weak, strong, other_budget, other_dataset]) == [
        [[strong], [weak]],
        [[other_budget]],
        [[other_dataset]],
    ]


def test_new_reader_version_supersedes_the_old_one():
    old_runs = [make_run_record(seed=seed) for seed in range(2)]
    new_run = make_run_record(version="2")
    (leaderboard,) = build_leaderboards([*old_runs, new_run], make_question_sets(), {})
    assert [group.runs for group in leaderboard.ranking] == [[new_run]]
    assert [variant.group.runs for variant in leaderboard.studies[0].variants] == [[new_run]]


def test_external_predictions_do_not_replace_a_trained_run_with_the_same_label():
    trained = make_run_record()
    data = DatasetInfo(
        name="dev",
        fingerprint=hash_json("dev"),
        scored_on="dev",
        evaluation_set_id=trained.data.evaluation_set_id,
    )
    fields = {"origin": "given", "budget": "", "data": data, "study_memberships": []}
    external = make_run_record(accuracy=1, version="2").model_copy(
        update=fields | {"created_at": trained.last_used_at + 1}
    )
    assert external.label == trained.label
    assert list_ranked_runs([trained, external]) == [[[trained], [external]]]


def test_overrides_that_format_identically_keep_separate_rows():
    runs = [
        make_run_record(variant, accuracy=accuracy, show_on_leaderboard=True).model_copy(
            update={"overrides": {"learning_rate": learning_rate}}
        )
        for variant, accuracy, learning_rate in [("b", 0.9, 0.00100000001), ("c", 0.1, 0.001)]
    ]
    assert runs[0].label == runs[1].label
    (leaderboard,) = build_leaderboards(runs, make_question_sets(), {})
    assert [group.runs for group in leaderboard.unranked_groups] == [runs[:1], runs[1:]]


def test_other_recipes_ensembles_and_older_versions_share_no_rank():
    default = make_run_record(accuracy=0.2)
    tuned = make_run_record("tuned", accuracy=0.9, show_on_leaderboard=True)
    ablation = make_run_record("ablation", accuracy=0.9)
    ensemble = make_run_record(study="ensemble", accuracy=0.7).replace(
        origin="ensemble", members=[default.id, tuned.id]
    )
    older = make_run_record(reader="plugin", accuracy=0.5)
    newer = make_run_record(reader="plugin", version="2", budget="full")
    records = [default, tuned, ablation, ensemble, older, newer]
    leaderboard, _ = build_leaderboards(records, make_question_sets(), {})
    assert [group.runs for group in leaderboard.ranking] == [[default]]
    assert [group.runs for group in leaderboard.unranked_groups] == [[tuned], [ensemble], [older]]
