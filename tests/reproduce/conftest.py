import numpy as np
import pytest
from theano_sysid.reproduce.paper import CAUSAL, LINEAR, PAPER_LOSSES, PRETRAINED
from theano_sysid.reproduce.results import MethodResults, Provenance, SystemResults


def made_up_method(losses, seeds, outputs=1):
    """Results whose seeds lie within 2% of the given filtering, inference and total loss."""
    factors = np.linspace(0.98, 1.02, seeds) if seeds > 1 else np.ones(1)
    curve = np.outer(factors, [3, 2, 1])
    curves = {"updates": np.arange(1, 4), "training_curve": curve, "validation_curve": curve.copy()}
    return MethodResults(
        np.arange(seeds),
        *np.outer(losses, factors),
        diverged=np.zeros(seeds, dtype=bool),
        models=["order 2"] * seeds,
        shown_seed=0,
        loss_by_sample=np.full(200, losses[-1]),
        example_prediction=np.zeros((200, outputs)),
        weights={"C": np.eye(2)},
        curves=curves if seeds > 1 else {},
    )


@pytest.fixture
def made_up():
    """Builds a system's results with the paper's own losses, without fitting anything."""

    def build(system, outputs=1):
        losses = PAPER_LOSSES.get(system, PAPER_LOSSES["mdof_msd"])
        losses = losses | {CAUSAL: losses[PRETRAINED]}
        return SystemResults(
            system=system,
            title=system,
            inputs=["force (N)"],
            outputs=[f"output {n}" for n in range(outputs)],
            dt=0.1,
            test_mean_square=2.0,
            noise_floor=np.full(3, 0.0005),
            whitening=np.ones((2, 1 + outputs)),
            example_u=np.sin(np.arange(200.0))[:, None],
            example_y=np.cos(np.arange(200.0 * outputs)).reshape(200, outputs),
            methods={
                method: made_up_method(row, 1 if method == LINEAR else 5, outputs)
                for method, row in losses.items()
            },
            provenance=Provenance({"seeds": 5}, {"numpy": "1"}, "cpu", "cpu", 2, 1.5, 9, 0),
        )

    return build


@pytest.fixture
def study_folder(tmp_path, made_up):
    for system in PAPER_LOSSES:
        made_up(system).save(tmp_path / f"{system}.h5")
    return tmp_path


@pytest.fixture
def cluster_of():
    """Starts a Dask cluster of so many worker processes, on loopback alone."""
    distributed = pytest.importorskip("distributed")
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    return lambda workers: distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", **loopback
    )
