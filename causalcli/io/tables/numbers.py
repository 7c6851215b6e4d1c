"""Numbers written as text."""

import polars as pl

from causalcli.io.tables.spellings import MISSING_NUMBERS, number_pattern


def present(text: pl.Series, missing: tuple[str, ...]) -> pl.Series:
    """Cells without their padding, and null for any word that means a missing number."""
    text = text.str.strip_chars()
    words = [*MISSING_NUMBERS, *(code.strip().lower() for code in missing)]
    return text.set(text.str.to_lowercase().is_in(words).fill_null(False), None)


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Floats for unpadded cells, with null for a cell that is no number under this decimal mark."""
    plain = text.cast(pl.Float64, strict=False)
    if decimal == "." and plain.null_count() == text.null_count():
        return plain
    bare = (
        text.str.normalize("NFKC")
        .str.replace_many(["−", "–", "’"], ["-", "-", "'"])
        .str.replace_all(r" ?[$€£¥] ?| ?%$|\x00", "")
        .str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")
        .str.replace(r"(\d)[dD]([+-]\d+)$", "${1}e${2}")
    )
    digits = bare.str.replace_all("[, ']" if decimal == "." else "[. ']", "").str.replace(",", ".", literal=True)
    spelt = digits.cast(pl.Float64, strict=False)
    fits = bare.str.contains(number_pattern(decimal)) | ~spelt.is_finite()
    return pl.select(pl.when(fits).then(spelt)).to_series()
