"""The device, precision and threads that a reader runs with."""
