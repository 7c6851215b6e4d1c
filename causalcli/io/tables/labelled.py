"""Stata, SPSS and SAS files, in which numbers may carry labels and some codes stand for no answer."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyreadstat

from causalcli.errors import InputError, Note, listed
from causalcli.io.tables import ReadOptions
from causalcli.io.tables.cells import ArrayCells, Cells, Chunk, CodedCells, Sheet
from causalcli.io.tables.series import series_cells

_NO_ANSWER = re.compile(
    r"(?i)\W*(\d+\W+)?(refus(ed|al)|(do ?n.?t|not) know|dk\b|no (answer|response)|missing|iap\b|inap|"
    r"not (applicable|asked|answered|ascertained|stated|available))"
)


def labelled_sheet(file: IO[bytes], label: str, reader: str, path: Path, options: ReadOptions) -> Sheet:
    # SAS keeps its labels in a catalogue beside the data.
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")) if reader == "sas7bdat" else ()
    catalogue = next((each for each in beside if each.is_file()), None)
    try:
        frame, about = getattr(pyreadstat, f"read_{reader}")(file, output_format="polars", encoding=options.encoding)
        formats = (pyreadstat.read_sas7bcat(catalogue, output_format="dict")[1] if catalogue else about).value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(f"{label} is cut off or damaged ({error}). Copy or export it again.") from error
    no_answers: dict[str, list[str]] = {}

    def cells(name: str) -> Cells:
        labels = formats.get(about.variable_to_label.get(name))
        if not labels or not frame[name].dtype.is_numeric():
            return series_cells(frame[name])
        values = frame[name].cast(float).to_numpy(writable=True)
        for code in labels.keys() & set(np.unique(values).tolist()):
            if options.missing is None and _NO_ANSWER.match(labels[code]):
                no_answers.setdefault(name, []).append(labels[code])
                values[values == code] = np.nan
            elif {f"{code:g}", labels[code]} & set(options.missing or ()):
                values[values == code] = np.nan
        is_number = options.categorical is not None and name not in (*options.categorical, *options.keys)
        return ArrayCells(values) if is_number else _worded(values, labels, about.variable_measure.get(name))

    def chunks(positions: list[int], verbatim: set[int]) -> Iterator[Chunk]:
        yield Chunk([cells(frame.columns[k]) for k in positions], range(1, len(frame) + 1))
        if found := sorted({word for words in no_answers.values() for word in words}):
            text = f"Took {listed(found)} in {listed(no_answers)} for no answer. To keep them, give --missing ''."
            sheet.warnings.append(Note("missing_marks", text, no_answers))

    sheet = Sheet(frame.columns, chunks)
    return sheet


def _worded(values: Any, labels: dict[Any, str], measure: str | None) -> Cells:
    """The labels, if every value has one. Labels on the ends of a scale alone leave it a number."""
    codes = np.unique(values[~np.isnan(values)])
    words = [labels.get(code, f"{code:g}") for code in codes.tolist()]
    if measure == "scale" or any(word == f"{code:g}" for word, code in zip(words, codes, strict=True)):
        return ArrayCells(values)
    return CodedCells([*words, ""], np.searchsorted(codes, values), ordered=measure == "ordinal")  # NaN sorts last.
