"""Measures readers' throughput, latency and memory, on synthetic text or on a data set."""
