"""Adjacency matrices, with or without names, as networkx, pandas, numpy, R and causal-learn save them."""

from itertools import combinations

from causalcli.errors import InputError
from causalcli.io.formats.document import Json, Stored
from causalcli.io.tables import ReadOptions
from causalcli.io.tables.layout import find_layout, split_rows
from causalcli.io.tables.spellings import number

_TRUTHS = {"true": "1", "false": "0", "": "0"}
_END_MARKS = {"causal-learn": {-1: "-", 1: ">", 2: "o"}, "pcalg": {1: "o", 2: ">", 3: "-"}}


def read_matrix(text: str) -> Json | None:
    """None if the text is no square of numbers."""
    try:
        names, matrix = _square(text)
    except (ValueError, IndexError, TypeError):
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
    """Found as any table is. Raises ValueError if it is none."""
    layout = find_layout(lines := text.splitlines(), "", ReadOptions())
    rows = [cells for _, cells in split_rows(lines[layout.skipped :], layout.separator)]
    names = layout.names if layout.header or rows[0][0] else rows.pop(0)
    places = [k for k, name in enumerate(names) if name][-len(rows) :]
    others = [[row[k].strip() for row in rows] for k in range(len(names)) if k not in places]
    names = [names[k] for k in places]
    if not len(set(names)) == len(rows) > 1:
        raise ValueError
    for labels in (column for column in others if any(column) and not column[0].isdecimal()):
        rows = [rows[labels.index(name)] for name in names]
    words = [[row[k].strip().lower() for k in places] for row in rows]
    return names, [[Stored(number(_TRUTHS.get(word, word), layout.decimal or ".")) for word in row] for row in words]
