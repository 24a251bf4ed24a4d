"""The harness's settings, and the resolution of overrides."""
