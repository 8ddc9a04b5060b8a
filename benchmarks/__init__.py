"""Side-by-side timings and measured figures. Run ``python -m benchmarks --help``."""
