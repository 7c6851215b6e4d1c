"""Adjacency matrices, with or without names, as networkx, pandas, numpy, R and causal-learn save them."""

import csv
import re
from itertools import combinations

from causalcli.errors import InputError
from causalcli.io.formats.document import Json, Stored

_TRUTHS = {"true": "1", "false": "0", "": "0"}
_END_MARKS = {"causal-learn": {-1: "-", 1: ">", 2: "o"}, "pcalg": {1: "o", 2: ">", 3: "-"}}


def read_matrix(text: str) -> Json | None:
    """None if the text is no square of numbers."""
    try:
        names, matrix = _square(text)
    except (ValueError, IndexError, csv.Error):
        return None
    pairs = [(a, b) for a, b in combinations(range(len(names)), 2) if matrix[a][b] or matrix[b][a]]
    if any(row[k] for k, row in enumerate(matrix)):
        raise InputError("the matrix has figures on its diagonal, so it is no adjacency matrix. Set them to 0")
    values = {value for a, b in pairs for value in (matrix[a][b], matrix[b][a])}
    if 2 in values and values <= {1, 2}:
        raise InputError("causal-learn and pcalg mean opposite marks by 1 and 2. Give the graph as a list of edges")
    coding = next((name for name, marks in _END_MARKS.items() if values - {1} and values <= marks.keys()), None)
    edges: list[Json] = []
    for a, b in pairs:
        if coding:  # causal-learn puts the mark at a in row a, and pcalg in column a.
            ends = (matrix[b][a], matrix[a][b]) if coding == "pcalg" else (matrix[a][b], matrix[b][a])
            near, far = (_END_MARKS[coding][int(end)] for end in ends)
            edges.append({"source": names[a], "target": names[b], "type": f"{near.replace('>', '<')}-{far}"})
            continue
        marks = "---" if matrix[a][b] == matrix[b][a] else "-->"
        for i, j in ((a, b), (b, a)):
            weight = {} if values <= {0, 1} else {"weight": matrix[i][j]}
            edges += [{"source": names[i], "target": names[j], "type": marks} | weight] if matrix[i][j] else []
    way = f"as {coding}'s end marks" if coding else "with causes in rows. If they are in columns, transpose it"
    return {"graph": {"warnings": [f"Read the matrix {way}."]}, "nodes": names, "edges": edges}


def _square(text: str) -> tuple[list[str], list[list[float]]]:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("# ")] or [""]
    separator = next((mark for mark in ";\t," if mark in lines[-1]), " ")
    lines = [line.strip(" ") for line in lines]
    rows = [list(map(str.strip, row)) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    has_names = len(rows) != len(rows[-1]) or not re.fullmatch(r"[-+.\deE]+|(?i:true|false)", rows[0][0])
    names = rows.pop(0)[-len(rows) :] if has_names else [f"x{k + 1}" for k in range(len(rows))]
    size = len(rows)
    if size < 2 or len(set(names)) != size or {*map(len, rows)} not in ({size}, {size + 1}):
        raise ValueError
    if labels := [row[0] for row in rows if len(row) > size and not row[0].isdecimal()]:
        rows = [rows[labels.index(name)] for name in names]
    return names, [[Stored(_TRUTHS.get(c.lower(), c).replace(",", ".")) for c in row[-size:]] for row in rows]
