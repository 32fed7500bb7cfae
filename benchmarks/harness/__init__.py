"""What all benchmarks share: processes, a mock provider and tables."""
