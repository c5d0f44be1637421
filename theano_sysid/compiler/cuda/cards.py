"""Which cards can run the kernels, and which one a job takes."""

from contextlib import AbstractContextManager
from typing import Any

from numba import cuda

from .intrinsics import SIMULATED

Version = tuple[int, int]
# The driver's CU_CTX_SCHED_BLOCKING_SYNC.
_SLEEP_WHILE_WAITING = 4


def require_card() -> None:
    """Numba's simulator counts as a card, but only the user can turn it on."""
    if not cuda.is_available():
        raise ValueError("device cuda needs an NVIDIA card and its driver, and none was found")
    if not SIMULATED:
        from numba.cuda.cudadrv import driver, nvrtc, runtime

        toolkit, oldest = runtime.get_version(), min(nvrtc.get_supported_ccs())
        check_driver(driver.get_version(), toolkit)
        card = cuda.get_current_device()
        check_card(card.name, tuple(card.compute_capability), oldest, toolkit)


def check_driver(driver: Version, toolkit: Version) -> None:
    """A driver runs machine code from any toolkit of its own major version, or an older one."""
    if driver[0] < toolkit[0]:
        raise ValueError(
            f"the NVIDIA driver is for CUDA {_dotted(driver)}, too old for the CUDA {toolkit[0]} "
            f"libraries that are installed; update it{_older_toolkit(driver[0] >= 12)}"
        )


def check_card(name: str, capability: Version, oldest: Version, toolkit: Version) -> None:
    if capability < oldest:
        raise ValueError(
            f"the card {name} has compute capability {_dotted(capability)}, and CUDA {toolkit[0]} "
            f"needs {_dotted(oldest)}; use the CPU{_older_toolkit(toolkit[0] > 12)}"
        )


def _dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def _older_toolkit(would_help: bool) -> str:
    return ", or install the extra gpu-cuda12 in place of gpu" if would_help else ""


def card_in_turn(turn: int) -> AbstractContextManager[Any]:
    """Within it, kernels run on this machine's next card: turn 0 takes the first."""
    card = cuda.gpus[turn % len(cuda.gpus)]
    if not SIMULATED:
        from numba.cuda.cudadrv.driver import driver

        # By default each thread that waits for the card keeps a core busy.
        driver.cuDevicePrimaryCtxSetFlags(card.id, _SLEEP_WHILE_WAITING)
    return card
