import numpy as np
import pandas as pd
import pytest

from ibcc.errors import InputError
from ibcc.fusion.evidence.combination import combine_evidence
from ibcc.fusion.perception import visual_space
from ibcc.report.plots.evidence import plot_beliefs, plot_reliability
from ibcc.report.plots.perception import plot_judgements, plot_visual_scores
from ibcc.report.plots.style import as_svg, off_screen


@pytest.fixture(autouse=True)
def no_windows():
    with off_screen():
        yield


def drawn(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_judgements_show_the_fused_points_and_names_as_text():
    space = visual_space([[0, 0], [10, 5]], [4, 8], observers=["$x^$", "Q"])
    ax = plot_judgements(space, actual=(3, 3))
    np.testing.assert_allclose(drawn(ax)["by score"], [space.score_point])
    assert "$x^$" in as_svg(ax)
    np.testing.assert_allclose(drawn(plot_visual_scores(space))["observer Q"][:, 1], space.scores["Q"])
    with pytest.raises(InputError, match="not a line"):
        plot_visual_scores(visual_space([[0, 0], [1, 0], [0, 1]], [1, 1, 1]))


def test_beliefs_count_each_verdict():
    ax = plot_beliefs(combine_evidence([[[0.9, 0], [0.8, 0.1], [0.2, 0.2]]]), 0)
    assert ax.get_legend_handles_labels()[1] == ["reject: 0", "abstain: 1", "accept: 2", "cut"]


def test_reliability_has_a_line_for_each_source():
    lines = drawn(plot_reliability(pd.DataFrame({"a": [0.5, 0.6], "b": [0.5, 0.4]})))
    assert lines["b"].tolist() == [[0, 0.5], [1, 0.4]]
