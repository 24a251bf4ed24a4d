"""Turns stored records into typed statistics. It produces no text; `harness.report` does."""
