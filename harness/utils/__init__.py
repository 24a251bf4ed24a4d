"""Hashing, the cache, logging and process pools."""
