"""The output of `harness run`."""

from harness.analysis.studies import analyze_studies, list_study_entries
from harness.report.document import Block, Column, Row, Table, create_numeric_column
from harness.report.formatting import format_duration, format_quantity
from harness.report.sections.data_notes import build_data_notes
from harness.report.sections.scores import build_rules_notes
from harness.report.sections.study import build_study_section
from harness.report.sections.tuning import build_tuning_section
lazy from harness.experiments.results import StudyResult
lazy from harness.experiments.time_estimate import StudyEstimate


def build_run_summary(result: StudyResult) -> list[Block]:
    """Returns the tunings, the study's tables, the data set's caveats and the failures."""
    blocks: list[Block] = []
    for tuning in result.tunings:
        blocks += build_tuning_section(tuning)
    for study in analyze_studies(list_study_entries(result.runs), result.question_sets):
        blocks += build_study_section(study)
    if result.runs:
        blocks += build_data_notes(result.runs[0].data)
        blocks += build_rules_notes(result.question_sets.values())
    for run, error_message in result.failures:
        blocks.append(f"FAILED: {run.label} seed={run.seed}: {error_message}")
    return blocks


def build_dry_run_summary(estimate: StudyEstimate) -> list[Block]:
    """Returns a table of the planned runs, and the estimated time to train the pending ones."""
    rows: list[Row] = []
    for run in estimate.runs:
        state = "finished" if run.id in estimate.finished_run_ids else "pending"
        membership = run.study_memberships[0]
        cost = estimate.costs[run.id]
        hidden_size = str(run.settings.get("hidden", "")) if membership.equalize else ""
        training_flops = format_quantity(cost.train_flops) if cost.train_flops else ""
        rows.append(
            {
                Column("Run"): run.id,
                Column("Reader"): run.reader,
                Column("Variant"): membership.variant_label,
                create_numeric_column("Seed"): str(run.seed),
                create_numeric_column("Hidden"): hidden_size,
                create_numeric_column("Parameters"): f"{cost.parameters:,}",
                create_numeric_column("FLOPs"): training_flops,
                Column("State"): state,
            }
        )
    pending_count = sum(run.id not in estimate.finished_run_ids for run in estimate.runs)
    workload = f"{pending_count} of {len(rows)} runs"
    if estimate.trial_count:
        workload += f" and {estimate.trial_count} trials"
    return [
        Table.from_rows(rows),
        f"{workload} to train: about {format_duration(estimate.seconds)} on "
        f"{estimate.worker_count} workers, excluding data preparation.",
    ]
