import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure as MatplotlibFigure

from harness.analysis.result_filter import FilterOptions
from harness.report.axis_range import choose_axis_range
from harness.report.builder import build_document
from harness.report.contents import analyze_records
from harness.report.document import Figure
from tests.helpers.records import make_question_sets, make_run_record


def draw_figures(runs, **options):
    """Returns the axes of each figure of the report, by name."""
    contents = analyze_records(runs, make_question_sets(), {}, FilterOptions(**options))
    axes_by_name = {}
    for block in build_document(contents):
        if isinstance(block, Figure):
            axes_by_name[block.name] = MatplotlibFigure().subplots()
            block.plot(axes_by_name[block.name])
    return axes_by_name


def get_legend_lines(axes):
    handles, labels = axes.get_legend_handles_labels()
    lines = [handle[0] if isinstance(handle, tuple) else handle for handle in handles]
    return dict(zip(labels, lines, strict=True))


def make_run_with_flops(flops, **fields):
    run = make_run_record(**fields)
    return run.replace(cost=run.cost.replace(train_flops=flops))


def test_reader_has_one_color_in_every_figure_under_any_filter_and_after_new_runs():
    runs = [
        make_run_with_flops(1e12, reader=reader, budget=budget, accuracy=accuracy)
        for budget, accuracies in {"quick": (0.5, 0.6), "full": (0.8, 0.7)}.items()
        for reader, accuracy in zip(("first", "second"), accuracies, strict=True)
    ]
    new_run = make_run_record(reader="a new reader").replace(created_at=100)
    figures = [
        *draw_figures(runs).values(),
        *draw_figures([*runs, new_run], reader="second").values(),
    ]
    assert len(figures) == 10
    (color,) = {get_legend_lines(axes)["second"].get_color() for axes in figures}
    assert get_legend_lines(figures[0])["first"].get_color() != color


def test_flops_figure_joins_budgets_and_omits_runs_without_a_count():
    runs = [
        make_run_with_flops(8e12, budget="full", accuracy=0.7),
        make_run_with_flops(1e12, budget="quick"),
    ]
    uncounted_run = make_run_record(reader="uncounted")
    lines = get_legend_lines(draw_figures([*runs, uncounted_run])["flops-mine"])
    assert list(lines) == ["smarnet"]
    assert list(lines["smarnet"].get_xdata()) == [1e12, 8e12]
    assert list(lines["smarnet"].get_ydata()) == pytest.approx(
        [run.scores["f1"] for run in runs[::-1]]
    )
    assert "flops-mine" not in draw_figures([uncounted_run])


def test_best_score_is_not_an_outlier():
    runs = [make_run_with_flops(1e12, reader=name, accuracy=0) for name in "abcd"]
    runs.append(make_run_with_flops(1e13, reader="a", budget="full", accuracy=1))
    assert draw_figures(runs)["flops-mine"].get_ylim()[1] >= 100


@pytest.mark.parametrize("is_sweep", [False, True])
def test_outlier_is_labeled_at_the_edge_and_does_not_stretch_the_axis(is_sweep):
    runs = [
        make_run_record(variant, seed, accuracy, axis=("x", index) if is_sweep else None)
        for index, (variant, accuracy) in enumerate({"a": 1, "b": 0.99, "c": 0.99, "d": 0}.items())
        for seed in range(3)
    ]
    axes = draw_figures(runs)["mine-mine-quick-budget"]
    low, high = axes.get_ylim() if is_sweep else axes.get_xlim()
    assert high - low < 20
    assert [text.get_text().split()[0] for text in axes.texts] == ["0.0" if is_sweep else "-100.0"]


def test_range_includes_evenly_spread_values_and_clips_a_very_wide_interval():
    assert choose_axis_range([10, 30, 50, 70], [1] * 4) == (9, 71)
    assert choose_axis_range([10, 11, 12], [1, 50, 1]) == (8, 14)


@given(st.lists(st.tuples(st.floats(-100, 100), st.floats(0, 100)), min_size=1, max_size=12))
def test_range_includes_most_values_and_the_required_one(points):
    values, margins = zip(*points, strict=True)
    axis_range = choose_axis_range(values, margins, [0])
    assert sum(map(axis_range.includes, values)) >= 0.6 * len(values)
    assert axis_range.includes(0)
