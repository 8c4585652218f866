"""Benchmarks that measure anytimerec beside its peers. Run one as `python -m benchmarks.<topic>`."""
