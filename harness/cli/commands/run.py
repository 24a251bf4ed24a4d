"""`harness run`."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harness.cli.options import (
    READER_HELP,
    BlankAnswersOption,
    ColumnOption,
    DeviceOption,
    JsonOption,
    MergeRepeatsOption,
    RulesOption,
    SetOption,
    SheetOption,
    parse_key_value_pairs,
)
from harness.cli.output import command_output
from harness.errors import UserError
lazy from harness.experiments.request import Request
lazy from harness.experiments.results import StudyResult
lazy from harness.experiments.runner import run_study
lazy from harness.experiments.target_margin import MarginStatus
lazy from harness.experiments.time_estimate import StudyEstimate, estimate_study
lazy from harness.records.run import ResourceUsage, RunRecord, RunSpec
lazy from harness.report.sections.run_summary import build_dry_run_summary, build_run_summary


def _serialize_run(run: RunSpec, cost: ResourceUsage, *, is_reused: bool) -> dict[str, Any]:
    scores = run.scores if isinstance(run, RunRecord) else {}
    return {
        "id": run.id,
        "reader": run.reader,
        "variant": run.study_memberships[0].variant,
        "seed": run.seed,
        "exact_match": None,
        "f1": None,
        **scores,
        **cost.model_dump(),
        "reused": is_reused,
        "budget": run.budget,
        "overrides": run.overrides,
        "dataset": run.data.name,
    }


def _serialize_estimate(estimate: StudyEstimate) -> dict[str, Any]:
    return {
        "runs": [
            _serialize_run(
                run, estimate.costs[run.id], is_reused=run.id in estimate.finished_run_ids
            )
            for run in estimate.runs
        ],
        "trials": estimate.trial_count,
        "estimated_seconds": round(estimate.seconds),
    }


def _serialize_margin_status(status: MarginStatus) -> dict[str, Any]:
    def serialize_margin(margin: float) -> float | None:
        return margin if math.isfinite(margin) else None

    return {
        "target": status.target,
        "reached": status.is_reached,
        "widest": serialize_margin(status.widest_margin),
        "shortfalls": [
            {
                "comparison": shortfall.comparison,
                "margin": serialize_margin(shortfall.margin),
                "min_margin": serialize_margin(shortfall.min_margin),
                "limit": shortfall.limit,
            }
            for shortfall in status.shortfalls
        ],
    }


def _serialize_study_result(result: StudyResult) -> dict[str, Any]:
    return {
        "runs": [
            _serialize_run(run, run.cost, is_reused=run.id in result.reused) for run in result.runs
        ],
        "failures": [
            {"id": run.id, "reader": run.label, "seed": run.seed, "reason": error_message}
            for run, error_message in result.failures
        ],
        "tunings": [
            tuning.model_dump(include={"reader", "name", "trials", "best"})
            for tuning in result.tunings
        ],
    }


def run(
    reader: Annotated[str | None, Option(help=READER_HELP)] = None,
    study: Annotated[str, Option(help="A name or a TOML file.")] = "leaderboard",
    dataset: Annotated[str | None, Option(help="A name or a file.  [default: squad]")] = None,
    train: Annotated[Path | None, Option(help="A training file, instead of a data set.")] = None,
    dev: Annotated[
        Path | None, Option(help="A dev file.  [default: a split of the training file]")
    ] = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    merge_repeats: MergeRepeatsOption = False,
    blank_answers: BlankAnswersOption = None,
    rules: RulesOption = None,
    budget: Annotated[str, Option(help="quick, standard or full.")] = "quick",
    seeds: Annotated[
        int | None, Option(min=1, help="Seeds per variant.  [default: the study's, usually 3]")
    ] = None,
    margin: Annotated[
        float | None,
        Option(metavar="F1", help="Add seeds until every difference's margin is this small."),
    ] = None,
    max_seeds: Annotated[
        int | None, Option(help="The most seeds per variant with --margin.  [default: 10]")
    ] = None,
    overrides: SetOption = None,
    tuned: Annotated[bool, Option("--tuned", help="Start from the best tuned settings.")] = False,
    trials: Annotated[int | None, Option(min=1, help="Tuning trials per reader.")] = None,
    timeout: Annotated[float | None, Option(min=1, help="Seconds of tuning per reader.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Runs to train in parallel.")] = None,
    device: DeviceOption = "auto",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    save_every: Annotated[
        float, Option(min=0, help="Seconds between saves of the training state.")
    ] = 60,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the runs and estimate their cost.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Train and score the runs of a study. Finished runs are reused."""
    if dataset and train:
        raise UserError("give --dataset or --train, not both")
    request = Request(
        study=study,
        reader=reader,
        dataset=str(train.absolute() if train else dataset or "squad"),
        dev=dev,
        columns=parse_key_value_pairs(columns, "--column"),
        sheet=sheet,
        merge_repeats=merge_repeats,
        blank_answers=blank_answers,
        rules=rules,
        budget=budget,
        seeds=seeds,
        margin=margin,
        max_seeds=max_seeds,
        set=parse_key_value_pairs(overrides, "--set"),
        tuned=tuned,
        trials=trials,
        timeout=timeout,
        workers=workers,
        device=device,
        scheduler=scheduler,
        save_every=save_every,
    )
    with command_output(as_json) as result:
        if dry_run:
            estimate = estimate_study(request)
            result.data = _serialize_estimate(estimate)
            result.blocks = build_dry_run_summary(estimate)
            if margin is not None:
                result.blocks.append("The estimate excludes the seeds that --margin will add.")
        else:
            study_result = run_study(request)
            result.data = _serialize_study_result(study_result)
            result.blocks = build_run_summary(study_result)
            if study_result.margin:
                result.data["margin"] = _serialize_margin_status(study_result.margin)
                result.blocks += study_result.margin.format_summary()
            result.failed = bool(study_result.failures)
