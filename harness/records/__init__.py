"""The schemas of stored and exported runs, tunings and benchmarks. See docs/storage.md."""
