"""The encoding of text that does not name it."""

from charset_normalizer import from_bytes

# In order of trust. Among more code pages, the few accents of an export are too little to choose by.
_USUAL = ["utf_8", "utf_16", "cp1252"]


def encoding_of(sample: bytes) -> str:
    matches = from_bytes(sample, cp_isolation=_USUAL, threshold=100.0, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=_USUAL.index, default="utf_8")
