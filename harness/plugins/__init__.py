"""Finds, identifies and builds readers."""
