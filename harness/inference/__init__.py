"""Checkpoints, batched inference, span decoding and the prediction API."""
