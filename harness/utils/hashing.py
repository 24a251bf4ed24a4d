"""Hashes that are stable across processes and releases."""

import hashlib
import json

FINGERPRINT_LENGTH = 16  # hexadecimal digits


def hash_json(*values: object) -> str:
    """Returns the truncated SHA-256 of `values`, which must be serializable as JSON."""
    serialized = json.dumps(values, sort_keys=True)
    return hashlib.sha256(serialized.encode()).hexdigest()[:FINGERPRINT_LENGTH]


def hash_text_to_int(text: str) -> int:
    """Returns a 63-bit hash of `text`, which fits in a signed 64-bit integer."""
    hasher = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8)
    return int.from_bytes(hasher.digest()) >> 1
