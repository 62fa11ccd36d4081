from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from probworks.reports.check_plot import comparison_plot
from probworks.science.ensemble.check import check_stats
from tests.science.ensemble.made import stats, tolerances


def test_200_variables_are_all_named_without_overlap_and_failing_ones_first():
    names = [f"ddt_temp_turbulence_{n:03}" for n in range(200)]
    reference = dict.fromkeys(names, (1, 1))
    current = reference | {names[150]: [1, 2], names[70]: [1, 9]}
    limits = tolerances(**dict.fromkeys(names, (0.01, 0.01)))
    plot = comparison_plot(check_stats(stats(**reference), stats(**current), limits, factor=5), "")

    figure = Figure(figsize=plot.size)
    renderer = FigureCanvasAgg(figure).get_renderer()
    plot.draw(figure)

    maps = [axes for axes in figure.axes if axes.images]
    labels = [label for axes in maps for label in axes.get_yticklabels()]
    assert [label.get_text() for label in labels[:2]] == [names[70], names[150]]
    assert sorted(label.get_text() for label in labels) == names
    assert figure.axes[0].get_title().startswith(f"{names[70]}\n80 ")
    boxes = [each.get_window_extent(renderer) for each in (*labels, *maps)]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert min(box.x0 for box in boxes) >= 0
