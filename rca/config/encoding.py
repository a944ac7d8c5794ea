"""The encoding of text that does not name it."""

from charset_normalizer import from_bytes

# What Windows and spreadsheets write by default in the Americas and western Europe. Among more code pages, the few
# accents of an export are too little to choose by.
_USUAL = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def encoding_of(sample: bytes) -> str:
    match = from_bytes(sample, cp_isolation=_USUAL, threshold=1.0, preemptive_behaviour=False).best()
    return match.encoding if match else "utf_8"
