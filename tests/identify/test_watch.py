"""How a time limit is shared among the rounds of a search."""

from types import SimpleNamespace

import pytest

from theano_sysid.select import watch


def spend(monkeypatch, limit, budgets, pace):
    """On a machine that gets through `pace` seconds of budget in a second."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(watch, "time", clock)
    watched, shares = watch.Watch(limit, progress=False), []
    for budget, share in zip(budgets, watched.shares(budgets), strict=True):
        shares.append(share)
        clock.now += share * budget / pace
    return shares, clock.now, watched.stopped


@pytest.mark.parametrize("pace", [1.5, 3, 6])
def test_the_last_round_ends_in_time_with_little_to_spare(monkeypatch, pace):
    _, elapsed, stopped = spend(monkeypatch, 10, [5, 30, 30, 35], pace)
    assert 8 < elapsed < 9 and stopped


@pytest.mark.parametrize("limit", [None, 100])
def test_rounds_that_fit_get_their_whole_budget(monkeypatch, limit):
    shares, _, stopped = spend(monkeypatch, limit, [5, 30, 30, 35], 2)
    assert shares == [1] * 4 and not stopped
