"""Run jobs on local cores or a Dask cluster, and keep each one that finishes."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from theano_sysid.compiler.backends import device_in_turn
from theano_sysid.data.files import open_hdf5, write_hdf5

from .fingerprint import STUDY_LAYERS, fingerprint, versions
from .methods import Outcome
from .results import Provenance
from .systems import Records
from .tree import read_tree, write_tree

KIND, VERSION = "theano_sysid.job", 1
WORKER_WAIT_SECONDS = 30
# About enough to fill a large card.
_JOBS_ON_CARDS = 24


@dataclass(frozen=True)
class Job:
    """The call ``function(records, *arguments)``, whose arguments have a full and stable repr."""

    function: Callable[..., list[Outcome]]
    records: Records
    arguments: tuple[Any, ...] = ()
    backend: str = "cpu"
    layers: tuple[str, ...] = STUDY_LAYERS

    @cached_property
    def code(self) -> str:
        """The fingerprint of the process that planned the job; it travels with the job."""
        return fingerprint(self.layers, self.backend)

    @cached_property
    def key(self) -> str:
        """A digest of everything that the outcome depends on."""
        *splits, dt = self.records
        arrays = [array for split in splits for array in split]
        call = (self.function.__name__, self.arguments, dt, [a.shape for a in arrays], self.code)
        digest = hashlib.sha256(repr(call).encode())
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()[:32]

    def run(self, turn: int = 0) -> tuple[str, list[Outcome]]:
        """Do the work, here. Jobs for a GPU take the machine's cards by their `turn`."""
        if fingerprint(self.layers, self.backend) != self.code:
            raise ValueError(
                "a worker has other code or library versions than this process; "
                "install the same on every machine, restart the workers and run again"
            )
        with device_in_turn(self.backend, turn):
            return self.key, self.function(self.records, *self.arguments)


@dataclass(frozen=True)
class Runner:
    """Where jobs run and are kept.

    Attributes
    ----------
    folder
        Holds one file for each finished job. Only this process writes there.
    backend
        ``"cpu"``, ``"cuda"`` or ``"aesara"``.
    workers
        Local processes; None for one on each core.
    scheduler
        The address of a Dask scheduler, to use in place of local processes.
    """

    folder: Path
    backend: str = "cpu"
    workers: int | None = None
    scheduler: str | None = None

    def run(
        self, jobs: Sequence[Job], settings: dict[str, Any]
    ) -> tuple[dict[str, list[Outcome]], Provenance]:
        """Return each job's outcomes by its key, computing only those not yet kept."""
        start = time.perf_counter()
        self.folder.mkdir(parents=True, exist_ok=True)
        unique = {job.key: job for job in jobs}
        done = {key: kept for key in unique if (kept := self._load(key))}
        reused, waiting = len(done), [job for key, job in unique.items() if key not in done]
        with self._pool() as workers, _progress(len(unique), reused) as bar:

            def keep(key: str, outcomes: list[Outcome]) -> None:
                self._save(key, outcomes)
                done[key] = outcomes
                bar.update()

            self._compute(waiting, keep)
        return done, Provenance(
            settings=settings,
            versions=versions(self.backend),
            backend=self.backend,
            device="cuda" if self.backend == "cuda" else "cpu",
            workers=workers,
            wall_seconds=time.perf_counter() - start,
            jobs=len(unique),
            reused_jobs=reused,
        )

    def _compute(self, jobs: list[Job], keep: Callable[[str, list[Outcome]], None]) -> None:
        """Run the jobs, and `keep` each as soon as it ends.

        Processes would take turns on a card, so jobs for this machine's cards run in threads.
        """
        on_cards: list[Callable] = []
        others: list[Callable] = []
        turns = accumulate((job.backend == "cuda" for job in jobs), initial=0)
        for job, turn in zip(jobs, turns, strict=False):
            is_on_a_card = job.backend == "cuda" and not self.scheduler
            (on_cards if is_on_a_card else others).append(partial(job.run, turn))
        with threadpool_limits(1 if on_cards else None), ExitStack() as stack:
            threads = ThreadPoolExecutor(_JOBS_ON_CARDS)
            stack.callback(threads.shutdown, cancel_futures=True)
            futures = [threads.submit(lambda call: keep(*call()), call) for call in on_cards]
            # A job is the callable, not an argument: joblib would scatter an argument to one Dask
            # worker, and it would be lost with that worker.
            parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1)
            for key, outcomes in parallel(joblib.delayed(call)() for call in others):
                keep(key, outcomes)
            for future in as_completed(futures):
                future.result()

    @contextmanager
    def _pool(self) -> Iterator[int]:
        """Point joblib at the workers, and yield their number."""
        if self.scheduler is None:
            workers = self.workers or joblib.cpu_count()
            config = {"n_jobs": workers, "inner_max_num_threads": 1, "max_nbytes": None}
            with joblib.parallel_config("loky", **config):
                yield workers
        else:
            with _connect(self.scheduler) as client, joblib.parallel_config("dask", client=client):
                _await_workers(client)
                yield joblib.effective_n_jobs(-1)

    def _save(self, key: str, outcomes: list[Outcome]) -> None:
        tree = {str(number): asdict(outcome) for number, outcome in enumerate(outcomes)}
        with write_hdf5(self.folder / f"{key}.h5", KIND, VERSION) as file:
            write_tree(file, {"outcomes": tree}, glossary={})

    def _load(self, key: str) -> list[Outcome] | None:
        try:
            with open_hdf5(self.folder / f"{key}.h5", KIND, VERSION) as file:
                return [Outcome(**tree) for tree in read_tree(file["outcomes"]).values()]
        except (FileNotFoundError, ValueError):
            return None  # A damaged job is simply done again.


def _progress(total: int, reused: int) -> tqdm:
    # Jobs differ in length, so the time left comes from the mean of all, not of the last few.
    return tqdm(total=total, initial=reused, desc="Fitting", unit="job", smoothing=0)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "--scheduler needs Dask; install it with `pip install '.[cluster]'`"
        ) from None
    try:
        return Client(address)
    except OSError:
        raise OSError(
            f"no Dask scheduler answers at {address}; start it or mend the address"
        ) from None


def _await_workers(client: Any) -> None:
    # Given a single worker, joblib would quietly run every job in this process instead.
    try:
        client.wait_for_workers(2, timeout=WORKER_WAIT_SECONDS)
    except TimeoutError:
        raise OSError("the cluster needs two workers or more; start them and run again") from None
