"""Several blocks that share one model's batch, and meet once in each update."""

from .kernel import Kernel

# A larger batch takes several passes.
MOST_MEMBERS = 8


def print_enrolment(kernel: Kernel) -> None:
    """Set `block`, and from it `model` and `member`. ``counters[0]`` starts at zero.

    Blocks are numbered in the order in which they start. So at most one team waits for blocks
    that have no room yet, and the others finish and make that room.
    """
    kernel.line("ticket = cuda.shared.array(1, int64)")
    with kernel.block("if thread == 0:"):
        kernel.line("ticket[0] = cuda.atomic.add(counters, 0, 1)")
    kernel.line(
        "cuda.syncthreads()",
        "block = ticket[0]",
        "model, member = block // members, block % members",
        "arrivals = 0",
    )


def print_meeting(kernel: Kernel) -> None:
    """Wait for the team, and see what it wrote. ``counters[1 + model]`` starts at zero."""
    kernel.line("arrivals += members", "cuda.threadfence()", "cuda.syncthreads()")
    with kernel.block("if thread == 0:"):
        kernel.line("cuda.threadfence()", "arrived = cuda.atomic.add(counters, 1 + model, 1) + 1")
        with kernel.block("while arrived < arrivals:"):
            kernel.line("arrived = cuda.atomic.add(counters, 1 + model, 0)")
        kernel.line("cuda.threadfence()")
    kernel.line("cuda.syncthreads()", "cuda.threadfence()")
