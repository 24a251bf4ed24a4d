"""The trials and the result of a hyperparameter search."""

from collections import Counter
from functools import partial

from harness.config.formatting import SettingValue, format_setting_value, format_settings
from harness.records.tuning import TuningRecord
from harness.report.document import (
    Block,
    Column,
    Figure,
    Heading,
    Row,
    Table,
    create_numeric_column,
    create_score_column,
)
from harness.report.figures import plot_tuning_history
from harness.report.formatting import build_number_cell, format_duration, join_words, slugify
from harness.report.reader_styles import NEUTRAL_STYLE, ReaderStyle

# Up to this many trials are listed. They are too few for a history plot or for importances.
_MAX_LISTED_TRIALS = 6


def _is_number(value: SettingValue) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _build_trial_rows(tuning: TuningRecord) -> list[Row]:
    rows: list[Row] = []
    for trial in tuning.trials:
        setting_cells = {
            Column(name, _is_number(tuning.best.get(name))): format_setting_value(value)
            for name, value in trial.settings.items()
        }
        result_cells = {
            create_score_column("Validation F1"): build_number_cell(trial.f1),
            Column("State"): "best" if trial.settings == tuning.best else trial.state,
        }
        rows.append(setting_cells | result_cells)
    return rows


def _build_best_settings_rows(tuning: TuningRecord) -> list[Row]:
    importances = {name: f"{fraction:.2f}" for name, fraction in tuning.importance.items()}
    value_column = Column("Best", is_numeric=all(map(_is_number, tuning.best.values())))
    return [
        {
            Column("Setting"): name,
            value_column: format_setting_value(value),
            create_numeric_column("Importance"): importances.get(name, ""),
        }
        for name, value in tuning.best.items()
    ]


def build_tuning_section(
    tuning: TuningRecord, leaderboard_title: str = "", style: ReaderStyle = NEUTRAL_STYLE
) -> list[Block]:
    """Returns the section on `tuning`. `leaderboard_title` is part of its files' names."""
    title = join_words("Tuning", tuning.reader, tuning.override_label)
    name = slugify(title, leaderboard_title)
    state_counts = Counter(trial.state for trial in tuning.trials)
    states = ", ".join(f"{count} {state}" for state, count in sorted(state_counts.items()))
    duration = format_duration(sum(trial.seconds for trial in tuning.trials))
    trial_count = len(tuning.trials)
    blocks: list[Block] = [
        Heading(3, title, is_collapsed=True),
        f"Search budget: {tuning.tuning_budget}. Training took {duration} in {trial_count} trials "
        f"({states}). Trials are scored on validation articles from the training set, never on "
        "dev.",
    ]
    if not tuning.best:
        return blocks
    if trial_count <= _MAX_LISTED_TRIALS:
        caption = f"{title} ({leaderboard_title}): each trial's settings and validation F1."
        return [*blocks, Table.from_rows(_build_trial_rows(tuning), name=name, caption=caption)]
    caption = f"{title} ({leaderboard_title}): the best settings of {trial_count} trials."
    table = Table.from_rows(_build_best_settings_rows(tuning), name=name, caption=caption)
    figure = Figure(
        name=name,
        caption=f"Validation F1 by trial. The best trial had {format_settings(tuning.best)}.",
        plot=partial(plot_tuning_history, tuning, style),
    )
    return [*blocks, table, figure]
