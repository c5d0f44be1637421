"""JAX runs in two releases: XLA's CPU runtime was rewritten between them, and either may win."""

from ..harness import PEER_CACHE, PEERS, Task, peer

_CACHE = {
    "JAX_PLATFORMS": "cpu",
    "JAX_COMPILATION_CACHE_DIR": str(PEER_CACHE / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}


def older(name: str, function: str, **environment: str) -> Task:
    """The release that the peers' environment holds."""
    return peer(f"{name} 0.4", function, **_CACHE, **environment)


def newer(name: str, function: str, **environment: str) -> Task:
    """The release that `make benchmark` lays over it."""
    overlay = str(PEERS / "newest-jax")
    return peer(f"{name} 0.10", function, PYTHONPATH=overlay, **_CACHE, **environment)


def both(name: str, function: str) -> list[Task]:
    return [older(name, function), newer(name, function)]
