"""Run one at a time, on an idle machine: `python -m benchmarks.NAME`. docs/speed.md has the figures."""
