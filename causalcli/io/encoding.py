"""Which encoding some bytes are in."""

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def encoding_of(data: bytes) -> str | None:
    """None where the bytes are not text. Ranking by how natural it reads would garble symbols in valid UTF-8."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False)
    return min((name for match in matches for name in match.could_be_from_charset), key=ENCODINGS.index, default=None)
