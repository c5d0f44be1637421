"""The CUDA kernels against `aesara.function`. test_cuda.py runs this with the simulator on."""

import threading
from collections import defaultdict

import numpy as np
import pytest
from numba import cuda
from numba.cuda.simulator.kernel import BlockThread

from theano_sysid.compiler.backends import predictor, trainer_class
from theano_sysid.compiler.cuda import bptt, intrinsics, layout, printer, team
from theano_sysid.compiler.cuda import predictor as prediction
from theano_sysid.compiler.cuda.queue import Queue
from theano_sysid.data.dataset import Dataset
from theano_sysid.families.rnn.settings import RnnSettings, Run
from theano_sysid.families.rnn.training import train_rnns
from theano_sysid.graphs import pretraining
from theano_sysid.graphs.gated import Lstm
from theano_sysid.graphs.losses import prediction_loop, window_loop
from theano_sysid.graphs.residual import Residual
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.graphs.updates import RMSPROP
from theano_sysid.optimise.windows import Trial

RNN = Rnn(2, 1, 9)
CODER = pretraining.Autoencoder(RNN, 3, causal=False)


class Watch:
    """Fails on a race or a read of unwritten memory, whatever order the threads happen to run in.

    Two accesses race if one writes, and no barrier of a common block lies between them.
    """

    def __init__(self):
        self.lock = threading.Lock()
        self.launch()

    def launch(self):
        self.arrays, self.touches = {}, defaultdict(set)

    def touch(self, array, indices, writes):
        thread = threading.current_thread()
        block, barriers = tuple(thread.blockIdx), getattr(thread, "barriers", 0)
        on_chip = isinstance(array, np.ndarray)
        with self.lock:
            self.arrays[id(array)] = array
            for index in indices:
                before = self.touches[id(array), index, block if on_chip else None]
                assert writes or before or not on_chip, "read of unwritten memory"
                for other, other_block, other_barriers, wrote in before:
                    ordered = other is thread or (
                        other_block == block and other_barriers < barriers
                    )
                    assert ordered or not (writes or wrote), "race"
                if writes:
                    before.clear()
                before.add((thread, block, barriers, writes))

    def around(self, factory, writes):
        def watched_factory(access):
            function = factory(access)

            def watched(array, offset, *tile):
                self.touch(array, [cell[0] for cell in access.cells(array, offset)], writes)
                return function(array, offset, *tile)

            return watched

        return watched_factory


@pytest.fixture(scope="module", autouse=True)
def watch():
    watch, launch, barriers = Watch(), Queue.launch, {}

    # The simulator's own barrier spins, and lets threads pass that some other never reaches.
    def counted_wait(thread):
        block = thread._manager
        barriers.setdefault(block, threading.Barrier(block.block_state.size)).wait(60)
        thread.barriers = getattr(thread, "barriers", 0) + 1

    def still_alive(thread):
        thread.join(0.01)
        return threading.Thread.is_alive(thread)

    def watched_launch(*arguments):
        watch.launch()
        launch(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BlockThread, "syncthreads", counted_wait)
        patch.setattr(BlockThread, "is_alive", still_alive)
        patch.setattr(Queue, "launch", watched_launch)
        patch.setattr(intrinsics, "loader", watch.around(intrinsics.loader, writes=False))
        patch.setattr(intrinsics, "storer", watch.around(intrinsics.storer, writes=True))
        patch.setattr("numba.cuda.device_array", poisoned)
        yield


def poisoned(size, dtype, stream):
    return cuda.to_device(np.full(size, np.nan if dtype == np.float32 else -1, dtype))


@pytest.fixture(autouse=True)
def fresh_kernels(monkeypatch):
    monkeypatch.setattr(layout, "LANES", 4)
    bptt.training_kernel.cache_clear()
    prediction.prediction_kernel.cache_clear()


@pytest.fixture(params=[layout.SHARED_FLOATS, 100])
def shared_floats(request, monkeypatch):
    """With little shared memory, also so few threads that each takes several turns."""
    if request.param < layout.SHARED_FLOATS:
        monkeypatch.setattr(team, "MOST_MEMBERS", 1)
        monkeypatch.setattr(layout, "MOST_GROUPS", 2)
        monkeypatch.setattr(prediction, "_MOST_BLOCKS", 4)
    monkeypatch.setattr(layout, "SHARED_FLOATS", request.param)


def draw(loop, rng, models=2):
    return [
        {name: rng.normal(0, 0.4, shape).astype("f") for name, shape in loop.shapes.items()}
        for _ in range(models)
    ]


def train(backend, loop, members=slice(None)):
    """Losses and final weights of two models, after two calls of two updates and of one."""
    rng, batch, steps = np.random.default_rng(0), 5, 3
    tables = [rng.random((12, sum(stream.values()))) for stream in loop.streams]
    tables[0][::3, -1] = np.nan
    trainer = trainer_class(backend)(loop, RMSPROP, draw(loop, rng)[members], tables, batch, steps)
    losses = [
        trainer.advance(
            rng.integers(13 - steps, size=(2, updates, len(tables), batch))[members],
            (rng.random((2, updates, batch)) < 0.7)[members],
            rate=0.01 * (1 + np.arange(updates)),
            epsilon=rng.uniform(0.3, 0.7, updates),
        )
        for updates in (2, 1)
    ]
    return np.hstack([*losses, [trainer.flat.pack(weights) for weights in trainer.weights()]])


def assert_close(found, expected):
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


def test_windows_train_as_in_aesara(shared_floats):
    loop = window_loop(RNN, "float32")
    assert_close(train("cuda", loop), train("aesara", loop))


def test_training_a_model_with_no_input_fixed_weights_and_a_counter():
    loop = window_loop(Residual(0, 2, 5, 3, 2), "float32")
    assert_close(train("cuda", loop), train("aesara", loop))


def test_an_lstm_trains_as_in_aesara():
    loop = window_loop(Lstm(1, 1, 3), "float32")
    assert_close(train("cuda", loop), train("aesara", loop))


def test_a_model_does_not_depend_on_its_companions():
    loop = window_loop(Rnn(1, 1, 3), "float32")
    alone = train("cuda", loop, members=slice(1, 2))
    np.testing.assert_array_equal(alone[0], train("cuda", loop)[1])


@pytest.mark.parametrize(
    ("loop", "steps"), [(prediction_loop(RNN, "float32"), 3), (pretraining.encoding_loop(CODER), 1)]
)
def test_predictions_are_aesaras(loop, steps, shared_floats):
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(11, steps, rows)) for rows in loop.streams[0].values()]
    sequences[-1][::2, 1:] = np.nan
    models = draw(loop, rng)
    assert_close(*(predictor(backend, loop, *sequences)(models) for backend in ("cuda", "aesara")))


def test_train_rnns_with_the_three_regressions_of_pretraining():
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=(1, 9, 2)), rng.normal(size=(1, 9, 1))
    settings = RnnSettings(
        state=RNN.state, batch=3, rate=0.01, window=3, updates=3, k=2, validate_every=2,
        pretrain_updates=2, pretrain_horizon=3,
    )  # fmt: skip
    runs = [Run(0), Run(1, "literal")]
    trial = Trial(u[:, :2], y[:, :2], y[:, :2])
    results = [
        train_rnns(Dataset(list(u), list(y)), trial, settings, runs, backend)
        for backend in ("cuda", "aesara")
    ]
    for found, expected in zip(*results, strict=True):
        assert_close(found.validation_curve, expected.validation_curve)
        for name, values in expected.weights.items():
            assert_close(found.weights[name], values)


def test_bad_requests_are_refused():
    u, y = np.zeros((2, 3, 2)), np.zeros((2, 3, 1))
    with pytest.raises(ValueError, match="float32"):
        predictor("cuda", prediction_loop(RNN, "float64"), u, y)
    with pytest.raises(ValueError, match="y is"):
        predictor("cuda", prediction_loop(RNN, "float32"), u, y[:1])


def test_the_watch_sees_a_missing_barrier(monkeypatch):
    monkeypatch.setattr(printer.TilePrinter, "reading", lambda self, signals: None)
    with pytest.raises(AssertionError, match=r"race|unwritten"):
        train("cuda", window_loop(RNN, "float32"))


def test_a_random_graph_of_every_operation(tangle):
    loop = window_loop(tangle(4), "float32")
    assert_close(train("cuda", loop), train("aesara", loop))
