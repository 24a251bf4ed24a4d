"""The figures on how a leaderboard's readers trained: FLOPs, learning curves and throughput."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from harness.analysis.grouping import group_by
from harness.analysis.leaderboards import Leaderboard
from harness.analysis.training_cost import compute_throughput_per_thread, split_by_platform
from harness.report.document import Block, Figure
from harness.report.figures import plot_f1_vs_flops, plot_f1_vs_throughput, plot_learning_curves
from harness.report.formatting import slugify
from harness.report.reader_styles import ReaderStyles
from harness.report.sections.cost import format_platform

_MAX_PLOTTED_GROUPS = 8  # readers at their own recipes are listed first, and so have priority


def build_flops_figure(
    leaderboards: Sequence[Leaderboard], name: str, styles: ReaderStyles
) -> list[Block]:
    """Returns F1 against training FLOPs for all of `leaderboards`, if any run has a FLOP count.

    They must share their data set and recipe generation, which `name` identifies.
    """
    ranked_groups = [
        group
        for leaderboard in leaderboards
        for group in leaderboard.ranked_readers
        if group.train_flops
    ]
    other_groups = [
        group
        for leaderboard in leaderboards
        for group in leaderboard.other_recipes
        if group.train_flops
    ]
    if not (ranked_groups or other_groups):
        return []
    caption = "Dev F1 against the FLOPs of training one run, with 95% intervals."
    if len({group.first_run.budget for group in ranked_groups}) > 1:
        caption += " A line joins a reader's budgets."
    if other_groups:
        caption += " Hollow markers are other recipes and ensembles."
    plot = partial(plot_f1_vs_flops, ranked_groups, other_groups, styles)
    return [Figure(slugify("flops", name), caption, plot, height_inches=4)]


def build_training_figures(
    leaderboard: Leaderboard, title: str, styles: ReaderStyles
) -> list[Block]:
    """Returns the learning curves, and a plot of F1 against throughput for each platform."""
    groups_by_training = group_by(
        (group for group in leaderboard.listed_groups if group.first_run.curve),
        lambda group: group.first_run.training_id,
    )
    # Groups that differ only in their decoding have the same curve and throughput.
    trained_groups = [
        min(groups, key=lambda group: len(group.first_run.overrides))
        for groups in groups_by_training.values()
    ]
    if not trained_groups:
        return []
    figures: list[Block] = [
        Figure(
            name=slugify("curves", title),
            caption="Learning curves, on validation questions held out of the training set.",
            plot=partial(plot_learning_curves, trained_groups[:_MAX_PLOTTED_GROUPS], styles),
        )
    ]
    groups_by_platform = defaultdict(list)
    for group in trained_groups:
        for platform, subgroup in split_by_platform(group).items():
            if compute_throughput_per_thread(subgroup):
                groups_by_platform[platform].append(subgroup)
    for platform, groups in sorted(groups_by_platform.items()):
        if len(groups) == 1 and len(trained_groups) > 1:
            continue  # a single point compares nothing
        figures.append(
            Figure(
                name=slugify("speed", title),
                caption=f"F1 against throughput, on {format_platform(platform)}.",
                plot=partial(plot_f1_vs_throughput, groups[:_MAX_PLOTTED_GROUPS], styles),
            )
        )
    return figures
