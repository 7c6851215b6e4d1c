"""Times every command and method through each interface, at a usual size and at ten times the rows or the columns.

Prints a Markdown table. Each cell of times has a Parquet file, a Parquet pipe, a CSV file, a CSV pipe and Python.
"""

import sys
from shlex import quote
from typing import Any, NamedTuple

from measure import CAUSALCLI, chosen, f1, links_of, parser, print_row, run, world

# The frame is in memory before the clock starts. The function's own imports count.
IN_PYTHON = """
import time, polars, causalcli
frame = polars.read_parquet("data.parquet")
start = time.perf_counter()
causalcli.{function}(frame, *{columns!r}, **{options!r})
print(time.perf_counter() - start)
"""


class Case(NamedTuple):
    command: str
    kind: str
    variables: int
    options: dict[str, Any] = {}  # noqa: RUF012
    rows: int = 5000
    wide: int | None = None
    """The number of columns of the wide run, where ten times as many are past a limit or take minutes."""

    @property
    def flags(self):
        flags = {"--" + name.replace("_", "-"): value for name, value in self.options.items()}
        return "".join(f" {flag}" if value is True else f" {flag} {value}" for flag, value in flags.items())

    @property
    def name(self):
        return f"`{self.command}{self.flags}` | {self.kind}, {self.variables} × {self.rows:,}"

    def line(self, data):
        command, _, columns = self.command.partition(" ")
        return f"{quote(str(CAUSALCLI))} {command} {data} {columns} -q{self.flags}"

    def in_python(self):
        function, *columns = self.command.replace("-", "_").split()
        script = IN_PYTHON.format(function=function, columns=columns, options=self.options)
        return f"{quote(sys.executable)} -c {quote(script)}"


CASES = [
    Case("inspect", "mixed", 20),
    Case("skeleton", "linear", 20),
    Case("orient", "linear", 20),
    Case("orient", "skewed", 20),
    Case("orient", "curved", 20),
    Case("orient", "mixed", 20),
    Case("orient", "categories", 20),
    Case("orient", "hidden", 20, {"latent": True}),
    Case("orient", "linear", 20, {"method": "pc"}),
    Case("orient", "categories", 20, {"test": "gsq"}, wide=60),
    Case("orient", "mixed", 20, {"test": "mixed"}, wide=60),
    Case("orient", "curved", 6, {"test": "kernel"}, rows=500, wide=12),
    Case("orient", "hidden", 20, {"method": "fci"}),
    Case("orient", "skewed", 20, {"method": "lingam"}),
    Case("orient", "skewed", 20, {"method": "ica-lingam"}),
    Case("orient", "skewed", 10, {"method": "cyclic"}),
    Case("orient", "curved", 2, {"method": "anm"}),
    Case("orient", "curved", 2, {"method": "pnl"}),
    Case("orient", "curved", 2, {"method": "igci"}),
    Case("orient", "sites", 10, {"context": "site"}),
    Case("orient", "drifting", 10, {"context": "time"}),
    Case("changes", "drifting", 10, {"context": "time"}),
    Case("orient", "sites", 10, {"by": "site"}),
    Case("skeleton", "linear", 10, {"bootstrap": 20}),
    Case("granger", "series", 20),
    Case("root-cause", "linear", 20, {"since": 4500}),
    Case("granger", "series", 20, {"method": "var"}),
    Case("granger", "series", 20, {"method": "pcmci"}),
    Case("subsample", "slow series", 3, wide=10),
    Case("subsample", "slow series", 3, {"method": "structure"}, wide=10),
    Case("confounded-var", "partial series", 3, wide=10),
    Case("rank-factor", "questionnaire", 5),
    Case("measurement-error", "noisy", 10),
    Case("selection", "selected", 2),
    Case("effect", "linear", 20, {"cause": "v0", "outcome": "v1"}),
    Case("test v0 v1", "linear", 20, {"given": "v2"}),
]


def every_interface(case, rows, seed):
    with world(case.kind, case.variables, rows, seed) as folder:
        files = "data.parquet", "data.csv"
        runs = [run(line, folder) for file in files for line in (case.line(file), f"cat {file} | {case.line('-')}")]
        seconds = [*(each.seconds for each in runs), run(case.in_python(), folder).printed]
        times = " ".join(f"{each:.1f}" for each in seconds)
        return f"{times} | {max(each.megabytes for each in runs):.0f}", accuracy(runs[0], folder)


def widened(case, seed):
    variables = case.wide or 10 * case.variables
    with world(case.kind, variables, case.rows, seed) as folder:
        done = run(case.line("data.parquet"), folder)
        return f"{variables} | {done.seconds:.1f} | {done.megabytes:.0f} | {accuracy(done, folder)}"


def accuracy(done, folder):
    return f1(links_of(done.printed), folder) if "edges" in done.printed else ""


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    print("| Command | Data | Seconds | MB | F1 | 10 × rows: seconds | MB | F1 | Wide: variables | Seconds | MB | F1 |")
    print("|---|---|---|--:|--:|---|--:|--:|--:|--:|--:|--:|")
    for case in chosen(CASES, options.words):
        usual, long = (every_interface(case, rows, options.seed) for rows in (case.rows, 10 * case.rows))
        print_row(case.name, *usual, *long, widened(case, options.seed))
