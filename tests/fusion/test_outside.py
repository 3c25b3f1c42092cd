"""A machine's scores as one more worker."""

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc.fusion import fit_with_scores, read_scores


@pytest.mark.parametrize("spell", [int, "img{}".format])
@pytest.mark.parametrize("stretch", [1, 50])
def test_items_that_only_the_machine_scored_get_calibrated_probabilities(spell, stretch):
    rng = np.random.default_rng(0)
    truth, items = rng.integers(2, size=3000), pd.Index([spell(number) for number in range(3000)])
    item, worker = np.indices((1000, 4)).reshape(2, -1)
    said = truth[item] ^ (rng.random(len(item)) < 0.15)
    labels = pd.DataFrame({"item": items[item], "worker": worker, "label": said})
    score = pd.Series(stretch / (1 + np.exp(-rng.normal(2 * truth - 1))), items, name="net")
    score.iloc[-1] = np.nan
    model = fit_with_scores(ibcc.IBCC(), labels, score, positive=1)
    assert set(model.proba_.index) == set(items[:-1])
    assert "on 1,000 of 1,000 items, and scores 1,999 more" in " ".join(model.notices_)
    alone = model.proba_.loc[items[1000:-1]]
    right = (alone.idxmax(axis=1) == truth[1000:-1]).mean()
    assert right > 0.8
    assert alone.max(axis=1).mean() == pytest.approx(right, abs=0.08)


def test_scores_of_other_items_altogether_are_refused():
    labels = ibcc.simulate(50, 5).labels
    with pytest.raises(ibcc.InputError, match="match no labelled item"):
        fit_with_scores(ibcc.IBCC("vb"), labels, pd.Series([0.2, 0.9], ["a", "b"]))


@pytest.mark.parametrize(
    ("cells", "values"),
    [(["0,5", "1,234", "NA"], [0.5, 1.234, np.nan]), (["−0.5", "1,234.5", "1.234"], [-0.5, 1234.5, 1.234])],
)
def test_scores_are_read_as_any_other_numbers_are(cells, values, tmp_path):
    pd.DataFrame({"item": list("abc"), "net": cells}).to_csv(tmp_path / "scores.csv", index=False)
    assert read_scores(tmp_path / "scores.csv")["net"].tolist() == pytest.approx(values, nan_ok=True)
