import csv
import io

import numpy as np
from theano_sysid.reproduce.tables import LossTable


def table(results):
    return LossTable(results.system, results.title, results.methods, results.noise_floor)


def test_every_format_has_the_median_the_range_and_the_papers_figure(made_up):
    losses = table(made_up("linear_msd"))
    assert "| RNN without pretraining | 0.1629 (0.1596–0.1662) | 0.1629 |" in losses.markdown()
    assert "| N4SID–EM | 0.01620 | 0.0162† | 0.09220 | 0.0922 |" in losses.markdown()
    assert r"0.1629\\{\scriptsize (0.1596--0.1662)}" in losses.latex()
    assert losses.latex().isascii()
    rows = {(r["method"], r["loss"]): r for r in csv.DictReader(io.StringIO(losses.csv()))}
    row = rows["rnn", "total"]
    assert [row[c] for c in ("median", "max", "paper")] == ["0.162", "0.16524", "0.1620"]
    assert rows["noise_floor", "total"]["median"] == "0.0005"


def test_a_diverged_seed_is_counted_and_moves_the_median(made_up):
    results = made_up("linear_msd")
    results.methods["rnn"].total_loss[0] = np.inf
    results.methods["rnn"].diverged[0] = True
    assert "| 0.1636 (0.1604–inf) | 0.1620 | 1 of 5 |" in table(results).markdown()


def test_a_system_outside_the_paper_has_no_columns_for_it(made_up):
    text = table(made_up("cart_pole", outputs=3)).markdown()
    assert text.startswith("| Method | Filtering loss | Inference loss | Total loss | Diverged |")
    assert "†" not in text
