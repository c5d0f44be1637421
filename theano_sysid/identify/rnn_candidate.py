"""The paper's network as a candidate."""

import numpy as np

from ..graphs.rnn import Rnn
from ..training.observers import Network
from ..training.rnn import TrainedRnn, train_rnns
from ..training.settings import RnnSettings, Run
from .contest import Candidate, Contest, Finished
from .holdout import typical_length
from .watch import on_all_cores

_UPDATES, _CHECKS = 30_000, 60


def rnn_candidate(contest: Contest, brief: bool) -> Candidate:
    """With and without pretraining; `brief` trains a small one, to see whether it competes."""
    fold, request, watch = contest.folds[0], contest.request, contest.watch
    train = fold.train
    # Windows must fit the records that hold most samples, since a record's first only warms up.
    length = typical_length(train)
    updates = int(_UPDATES * (0.5 if brief else 1) * np.clip(train.samples / 4000, 0.3, 1))
    settings = RnnSettings(
        state=request.order or (32 if train.samples > 4000 and not brief else 16),
        batch=32 if brief else 64,
        rate=2e-3,
        window=int(np.clip(length // 4, 1, RnnSettings.window)),
        updates=updates,
        # Short forecasts are what is judged where there is a horizon, so feeding goes on longer.
        k=updates / (10 if contest.horizon else 15),
        validate_every=updates // _CHECKS,
        pretrain_updates=updates // 6,
        pretrain_horizon=int(np.clip(length // 8, 1, RnnSettings.pretrain_horizon)),
    )
    runs = [Run(request.seed, "causal"), Run(request.seed, "none")]

    def train_together(group: list[Run]) -> list[TrainedRnn]:
        return train_rnns(
            train, fold.trial, settings, group, request.device, practical=True, stop=watch.stop,
            advanced=lambda done: watch.advance(done * len(group) / (updates * len(runs))),
        )  # fmt: skip

    groups = [runs] if request.device == "cuda" else [[run] for run in runs]
    trained = [rnn for group in on_all_cores(train_together, groups) for rnn in group]
    architecture = Rnn(train.inputs, train.outputs, settings.state)
    networks = [Network(architecture, rnn.weights) for rnn in trained]
    best = int(np.argmin([fold.loss(network) for network in networks]))
    pretrained = "with" if runs[best].pretraining == "causal" else "without"
    description = f"a tanh network of {settings.state} states, {pretrained} pretraining"
    finished = Finished(networks[best], description, settings.state)
    curve = trained[best].validation_curve.tolist()
    return Candidate("rnn", [finished.network], curve, lambda: finished)
