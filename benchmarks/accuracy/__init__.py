"""Test error on measured benchmarks, beside deepSI and jax-sysid given the same time and cores."""
