"""The paper's network as a candidate."""

import numpy as np

from ..graphs.rnn import Rnn
from ..training.observers import Network
from ..training.rnn import TrainedRnn, train_rnns
from ..training.settings import RnnSettings, Run
from .contest import Candidate, Contest
from .watch import on_all_cores

_CHECKS = 60


def rnn_candidate(contest: Contest, effort: float) -> Candidate:
    """With and without pretraining; `effort` is the share of the paper's updates to spend."""
    train, watch = contest.holdout.train, contest.watch
    longest = max(map(len, train.y))
    updates = int(RnnSettings.updates * effort * np.clip(train.samples / 4000, 0.3, 1))
    settings = RnnSettings(
        state=contest.order or (32 if train.samples > 4000 and effort == 1 else 16),
        batch=64 if effort == 1 else 32,
        rate=2e-3,
        window=int(np.clip(longest // 4, 1, RnnSettings.window)),
        updates=updates,
        # Short forecasts are what is judged where there is a horizon, so feeding never ends.
        k=updates / (4 if contest.horizon else 15),
        validate_every=updates // _CHECKS,
        pretrain_updates=updates // 6,
        pretrain_horizon=int(np.clip(longest // 8, 1, RnnSettings.pretrain_horizon)),
    )
    runs = [Run(contest.seed, "causal"), Run(contest.seed, "none")]

    def train_together(group: list[Run]) -> list[TrainedRnn]:
        return train_rnns(
            train, contest.trial, settings, group, contest.device, anneal=True, stop=watch.stop,
            advanced=lambda done: watch.advance(done * len(group) / (updates * len(runs))),
        )  # fmt: skip

    groups = [runs] if contest.device == "cuda" else [[run] for run in runs]
    trained = [rnn for group in on_all_cores(train_together, groups) for rnn in group]
    architecture = Rnn(train.inputs, train.outputs, settings.state)
    networks = [Network(architecture, rnn.weights) for rnn in trained]
    losses = [contest.loss(network) for network in networks]
    best = int(np.argmin(losses))
    pretrained = "with" if runs[best].pretraining == "causal" else "without"
    return Candidate(
        "rnn",
        f"a tanh network of {settings.state} states, {pretrained} pretraining",
        settings.state,
        losses[best],
        trained[best].validation_curve.tolist(),
        [(networks[best], contest.holdout.held)],
        lambda: networks[best],
    )
