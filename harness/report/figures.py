"""The report's plots. Each function draws on the `axes` that are its last argument."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.markers import CARETDOWN, CARETLEFT, CARETRIGHT, CARETUP
lazy from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from harness.analysis.grouping import group_by
from harness.analysis.run_groups import RunGroup
from harness.analysis.studies import Comparison, VariantResult
from harness.analysis.training_cost import compute_throughput_per_thread
from harness.evaluation.confidence_intervals import IntervalEstimate
from harness.records.tuning import TuningRecord
from harness.report.axis_range import AxisRange, choose_axis_range
from harness.report.figure_text import add_legend, wrap_label
from harness.report.fonts import escape_missing_glyphs
from harness.report.reader_styles import NEUTRAL_STYLE, ReaderStyle, ReaderStyles

_LINE_STYLES = "-", "--", ":", "-."  # of one reader's successive recipes
_MAX_EXPLICIT_TICKS = 12
_AXIS_PADDING = 0.1  # of the range, at each end
_LABEL_OFFSET_POINTS = 10
_LABELS_PER_AXIS = 12  # the number of outlier labels that fit side by side
_MIN_LOG_PADDING = 1.5  # a factor at each end of a logarithmic axis
_MAX_DENSE_TICK_RATIO = 300  # a logarithmic axis up to this ratio has ticks at 1, 2 and 5


def _get_error_bar(estimate: IntervalEstimate) -> float:
    return estimate.margin if math.isfinite(estimate.margin) else 0


def _set_y_range(axes: Axes, values: Sequence[float], margins: Sequence[float]) -> AxisRange:
    """Sets and returns a range that may exclude low outliers, but never the best score."""
    y_range = choose_axis_range(values, margins, [max(values)]).pad(_AXIS_PADDING)
    axes.set_ylim(*y_range)
    return y_range


def _set_f1_range(axes: Axes, groups: Sequence[RunGroup]) -> AxisRange:
    values = [group.f1.value for group in groups]
    return _set_y_range(axes, values, [_get_error_bar(group.f1) for group in groups])


def _mark_y_outlier(axes: Axes, point: tuple[float, float], y_range: AxisRange, color: str) -> None:
    """Draws an arrowhead and the value at the edge of `y_range`, if `point` is outside it."""
    x, y = point
    if y_range.includes(y):
        return
    is_below = y < y_range.low
    edge = y_range.clip(y)
    axes.plot(
        x, edge, marker=CARETDOWN if is_below else CARETUP, color=color, markersize=7, clip_on=False
    )
    # Labels of outliers with similar x values would overlap, so successive ones are stacked.
    x_fraction = (axes.transScale + axes.transLimits).transform((x, edge))[0]
    stack_key = f"outlier-{is_below}-{round(x_fraction * _LABELS_PER_AXIS)}"
    line_index = sum(text.get_gid() == stack_key for text in axes.texts)
    offset = _LABEL_OFFSET_POINTS * (1 + line_index)
    axes.annotate(
        f"{y:.1f}",
        (x, edge),
        xytext=(0, offset if is_below else -offset),
        textcoords="offset points",
        horizontalalignment="center",
        verticalalignment="bottom" if is_below else "top",
        color=color,
        gid=stack_key,
    )


def _mark_x_outlier(
    axes: Axes, point: tuple[float, float], x_range: AxisRange, *, label: str, color: str
) -> None:
    """Draws an arrowhead and `label` at the edge of `x_range` that `point` is beyond."""
    x, y = point
    is_left = x < x_range.low
    edge = x_range.clip(x)
    axes.plot(
        edge,
        y,
        marker=CARETLEFT if is_left else CARETRIGHT,
        color=color,
        markersize=7,
        clip_on=False,
    )
    axes.annotate(
        label,
        (edge, y),
        xytext=(_LABEL_OFFSET_POINTS if is_left else -_LABEL_OFFSET_POINTS, 0),
        textcoords="offset points",
        horizontalalignment="left" if is_left else "right",
        verticalalignment="center",
        color=color,
    )


def plot_sweep(variants: Sequence[VariantResult], styles: ReaderStyles, axes: Axes) -> None:
    """Plots F1 against the one numeric setting that `variants` vary, with a line per reader."""
    points = [
        (*variant.membership.axis, variant) for variant in variants if variant.membership.axis
    ]
    y_range = _set_f1_range(axes, [variant.group for variant in variants])
    points_by_reader = group_by(points, lambda point: point[2].group.first_run.reader)
    for reader, reader_points in points_by_reader.items():
        reader_points.sort(key=lambda point: point[:2])
        x_values = [x for _, x, _ in reader_points]
        groups = [variant.group for _, _, variant in reader_points]
        color, marker = styles.get_style(reader)
        axes.errorbar(
            x_values,
            [group.f1.value for group in groups],
            yerr=[_get_error_bar(group.f1) for group in groups],
            color=color,
            marker=marker,
            capsize=3,
            label=reader,
        )
        axes.plot(
            [x for x, group in zip(x_values, groups, strict=True) for _ in group.runs],
            [run.scores["f1"] for group in groups for run in group.runs],
            "_",
            color=color,
            alpha=0.5,
            markersize=12,
        )
    ticks = sorted({x for _, x, _ in points})
    if len(ticks) <= _MAX_EXPLICIT_TICKS:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    for _, x, variant in points:
        color, _ = styles.get_style(variant.group.first_run.reader)
        _mark_y_outlier(axes, (x, variant.group.f1.value), y_range, color)
    setting_name, _, _ = points[0]
    axes.set(xlabel=escape_missing_glyphs(setting_name), ylabel="Dev F1")
    add_legend(axes)


def _list_published_points(comparisons: Sequence[Comparison]) -> list[tuple[float, int]]:
    return [
        (published.f1, row_index)
        for row_index, comparison in enumerate(comparisons)
        if (published := comparison.published_difference) and published.f1 is not None
    ]


def _choose_difference_range(comparisons: Sequence[Comparison]) -> AxisRange:
    """Returns a range for the measured differences, zero, and the published ones near them."""
    x_range = choose_axis_range(
        [comparison.difference.value for comparison in comparisons],
        [_get_error_bar(comparison.difference) for comparison in comparisons],
        required_values=[0],
    )
    published_values = [x for x, _ in _list_published_points(comparisons)]
    nearby_values = list(filter(x_range.pad(1).includes, published_values))
    return x_range.extend(nearby_values).pad(_AXIS_PADDING)


def plot_differences(
    comparisons: Sequence[Comparison], labels: Sequence[str], styles: ReaderStyles, axes: Axes
) -> None:
    """Plots a forest plot of `comparisons`, with the published differences where they are known."""
    x_range = _choose_difference_range(comparisons)
    threshold = comparisons[0].difference.negligible_threshold
    axes.axvspan(-threshold, threshold, color="#e8e8e8", zorder=0, label="negligible")
    axes.axvline(0, color="black", linewidth=0.8)
    for row_index, comparison in enumerate(comparisons):
        difference = comparison.difference
        margin = _get_error_bar(difference)
        color, marker = styles.get_style(comparison.treatment.group.first_run.reader)
        if x_range.includes(difference.value):
            axes.errorbar(
                difference.value, row_index, xerr=margin, marker=marker, color=color, capsize=3
            )
        else:
            label = f"{difference.value:+.1f} ± {margin:.1f}"
            _mark_x_outlier(axes, (difference.value, row_index), x_range, label=label, color=color)
    published_points = _list_published_points(comparisons)
    if published_points:
        x_values, row_indices = zip(*published_points, strict=True)
        axes.plot(x_values, row_indices, "x", color=NEUTRAL_STYLE.color, label="published")
    for x, row_index in published_points:
        if not x_range.includes(x) and x_range.includes(comparisons[row_index].difference.value):
            label = f"published {x:+.1f}"
            _mark_x_outlier(axes, (x, row_index), x_range, label=label, color=NEUTRAL_STYLE.color)
    axes.set_yticks(range(len(comparisons)), [wrap_label(label) for label in labels])
    axes.set(xlabel="Difference in dev F1", xlim=x_range, ylim=(len(comparisons) - 0.5, -0.5))
    add_legend(axes)


def _list_recipe_indices(groups: Sequence[RunGroup]) -> list[int]:
    """Returns each group's index among the `groups` of its reader."""
    readers = [group.first_run.reader for group in groups]
    return [readers[:index].count(reader) for index, reader in enumerate(readers)]


def plot_learning_curves(groups: Sequence[RunGroup], styles: ReaderStyles, axes: Axes) -> None:
    """Plots each group's validation F1 during training, averaged over its seeds."""
    curves = [  # each is [points, 2]
        np.mean(
            [[(point.questions / 1000, point.f1) for point in run.curve] for run in group.runs], 0
        )
        for group in groups
    ]
    y_range = _set_y_range(
        axes,
        [(curve[:, 1].max() + curve[:, 1].min()) / 2 for curve in curves],
        [np.ptp(curve[:, 1]) / 2 for curve in curves],
    )
    axes.set_xlim(0, (1 + _AXIS_PADDING / 2) * max(curve[-1, 0] for curve in curves) or 1)
    for group, curve, index in zip(groups, curves, _list_recipe_indices(groups), strict=True):
        color, marker = styles.get_style(group.first_run.reader, index)
        axes.plot(
            *curve.T,
            color=color,
            marker=marker,
            markersize=3,
            linestyle=_LINE_STYLES[index % len(_LINE_STYLES)],
            label=group.first_run.label,
        )
        _mark_y_outlier(axes, tuple(curve[-1]), y_range, color)
    axes.set(xlabel="Training questions seen (thousands)", ylabel="Validation F1")
    add_legend(axes)


def _set_logarithmic_x_axis(axes: Axes, values: Sequence[float]) -> None:
    axes.set_xscale("log")
    axes.set_xlim(min(values) / _MIN_LOG_PADDING, max(values) * _MIN_LOG_PADDING)
    if max(values) / min(values) <= _MAX_DENSE_TICK_RATIO:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _plot_f1_series(
    axes: Axes,
    points: Sequence[tuple[float, RunGroup]],
    *,
    y_range: AxisRange,
    style: ReaderStyle,
    label: str | None,
) -> None:
    """Joins the F1 of one reader's groups at their x values. Other recipes get hollow markers."""
    run = points[0][1].first_run
    color, marker = style
    estimates = [group.f1 for _, group in points]
    axes.errorbar(
        [x for x, _ in points],
        [estimate.value for estimate in estimates],
        yerr=[_get_error_bar(item) if y_range.includes(item.value) else 0 for item in estimates],
        color=color,
        marker=marker,
        markerfacecolor="white" if run.overrides or run.members else color,
        linewidth=1,
        capsize=2,
        label=label,
    )
    for x, group in points:
        _mark_y_outlier(axes, (x, group.f1.value), y_range, color)


def plot_f1_vs_flops(
    ranked_groups: Sequence[RunGroup],
    other_groups: Sequence[RunGroup],
    styles: ReaderStyles,
    axes: Axes,
) -> None:
    """Plots dev F1 against training FLOPs, with a line through each reader's `ranked_groups`."""
    all_groups = [*ranked_groups, *other_groups]
    _set_logarithmic_x_axis(axes, [group.train_flops or 0 for group in all_groups])
    y_range = _set_f1_range(axes, all_groups)
    groups_by_reader = group_by(ranked_groups, lambda group: group.first_run.reader)
    labeled_readers = set(groups_by_reader)
    for group in other_groups:
        reader = group.first_run.reader
        label = None if reader in labeled_readers else reader
        labeled_readers.add(reader)
        points = [(group.train_flops or 0, group)]
        _plot_f1_series(axes, points, y_range=y_range, style=styles.get_style(reader), label=label)
    for reader, groups in groups_by_reader.items():
        points = [(group.train_flops or 0, group) for group in groups]
        points.sort(key=lambda point: point[0])
        _plot_f1_series(axes, points, y_range=y_range, style=styles.get_style(reader), label=reader)
    axes.set(xlabel="Training FLOPs", ylabel="Dev F1")
    add_legend(axes)


def plot_f1_vs_throughput(groups: Sequence[RunGroup], styles: ReaderStyles, axes: Axes) -> None:
    """Plots dev F1 against training throughput. The `groups` must share one platform."""
    throughputs = list(map(compute_throughput_per_thread, groups))
    axes.set_xlim(0, (1 + _AXIS_PADDING) * max(throughputs))
    y_range = _set_f1_range(axes, groups)
    for x, group, index in zip(throughputs, groups, _list_recipe_indices(groups), strict=True):
        label = group.first_run.label
        style = styles.get_style(group.first_run.reader, index)
        _plot_f1_series(axes, [(x, group)], y_range=y_range, style=style, label=label)
    axes.set(xlabel="Training throughput (questions/s per thread)", ylabel="Dev F1")
    add_legend(axes)


def plot_tuning_history(tuning: TuningRecord, style: ReaderStyle, axes: Axes) -> None:
    """Plots each trial's validation F1, and the running maximum over the complete trials."""
    scores = [trial.f1 for trial in tuning.trials if trial.f1 is not None]
    y_range = choose_axis_range(scores, [0] * len(scores), [max(scores)]).pad(_AXIS_PADDING)
    axes.set(xlim=(-0.5, max(trial.number for trial in tuning.trials) + 0.5), ylim=y_range)
    for state, marker in ("complete", style.marker), ("pruned", "x"):
        points = [
            (trial.number, trial.f1)
            for trial in tuning.trials
            if trial.state == state and trial.f1 is not None
        ]
        if points:
            axes.plot(*zip(*points, strict=True), marker, color=style.color, label=state)
        for point in points:
            _mark_y_outlier(axes, point, y_range, style.color)
    complete_trials = [trial for trial in tuning.trials if trial.state == "complete"]
    running_maximum = list(accumulate((trial.f1 or 0 for trial in complete_trials), max))
    trial_numbers = [trial.number for trial in complete_trials]
    axes.step(trial_numbers, running_maximum, where="post", color=style.color, label="best so far")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10], integer=True))
    axes.set(xlabel="Trial", ylabel="Validation F1")
    add_legend(axes)
