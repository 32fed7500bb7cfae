"""Benchmarks of Longthread beside its peers. See README.md."""
