"""The command line of each command: those on a table come from their records, and three read no table."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import causalcli
from causalcli.cli.destinations import STDOUT, check_paths, destinations, refuse_on_terminal, write_all
from causalcli.cli.parsing import Subcommand
from causalcli.cli.progress import bars
from causalcli.cli.status import DIFFERENT, DONE
from causalcli.cli.streams import is_terminal
from causalcli.cli.writing import Writer
from causalcli.command import Command
from causalcli.io.formats import FORMATS, encode, format_of
from causalcli.options import Option, Source, Text, column, graphs_from, switch
from causalcli.results import Comparison, Graph, Result

BY = column("Run once for each value of this column.", section="repeating", name="by")
QUIET = switch("Print only the result and errors.", short="-q", section="writing", name="quiet")
OUTPUT: Text = Option(
    "FILE",
    "Write here, in the format of the extension. Repeatable.",
    repeatable=True,
    short="-o",
    section="writing",
    name="output",
)


def _source(name: str, help: str) -> Text:
    return Option(name.upper(), help, parse=Source, name=name)


def _format(result: type[Result]) -> Text:
    choices = [name for name, format in FORMATS.items() if issubclass(result, format.records)]
    help = f"One of {', '.join(choices)}. A terminal gets a table, a pipe JSON."
    return Option("NAME", help, choices=choices, short="-f", section="writing", name="format")


def _status(results: Sequence[Result]) -> int:
    return DIFFERENT if any(result.differs for result in results) else DONE


def on_table(name: str, command: Command[..., Any]) -> Subcommand:
    declared = command.options.declared()

    def run(inputs: Sequence[str], **given: Any) -> int:
        writing = {key: given.pop(key) for key in ("output", "format", "quiet") if key in given}
        writer = Writer(inputs, "by" in given, can_plot="plot" in declared, plot=given.get("plot"), **writing)
        return _status(writer.deliver(command.result, lambda: command(**command.options.parsed(given))))

    data = _source("data", "A CSV, Parquet, Excel, Stata, SPSS or SAS file, or - for stdin.")
    arguments = [data, *(declared[key] for key in command.arguments)]
    own = [option for option in declared.values() if option not in arguments]
    options: list[Option[Any, Any]] = [BY, OUTPUT, _format(command.result), QUIET, *own]
    return Subcommand(name, run, command.__doc__, arguments, options, command.examples)


def simulate() -> Subcommand:
    from causalcli.simulator import KINDS, Scenario
    from causalcli.simulator import simulate as simulation

    def run(
        inputs: Sequence[str],
        kind: str,
        truth: str | None = None,
        output: Sequence[str] = (),
        format: str | None = None,
        quiet: bool = False,
        **options: Any,
    ) -> None:
        from causalcli.io.rows import encode_rows, rows_format_of

        row_files = destinations(output, format, "csv", rows_format_of)
        graph_files = [] if truth is None else destinations([truth], None, "json", format_of)
        paths = [destination.path for destination in row_files + graph_files]
        check_paths(paths, inputs)
        for destination in (each for each in row_files if each.format == "parquet"):
            refuse_on_terminal(destination)
        made = simulation(kind, Scenario(**options))
        rows = [(each.path, encode_rows(made.table, each.format)) for each in row_files]
        graphs = [(each.path, [encode([made.truth], each.format)]) for each in graph_files]
        with bars(not quiet and not (STDOUT in paths and is_terminal(sys.stdout))):
            write_all([*rows, *graphs])

    kind: Text = Option("KIND", f"One of {', '.join(KINDS)}.", choices=KINDS, name="kind")
    truth: Text = Option("FILE", "Write the true graph here, in the format of the extension.", name="truth")
    format = replace(_format(Result), help="csv (the default) or parquet.", choices=("csv", "parquet"))
    design = [replace(option, section=None) for option in Scenario.declared().values()]
    examples = (
        "causalcli simulate mixed --variables 20 --rows 5000 -o data.parquet --truth truth.json",
        "causalcli simulate non-gaussian | causalcli orient -",
    )
    about = "Make up data whose true graph is known."
    return Subcommand("simulate", run, about, [kind], [*design, truth, OUTPUT, format, QUIET], examples)


def compare() -> Subcommand:
    def run(inputs: Sequence[str], a: str, b: str, stable: bool = False, **writing: Any) -> int:
        """List how two graphs differ, and exit 1 if they do.

        Names, marks and lags count. Weights do not. For --stable, make both graphs with --bootstrap.
        """
        writer = Writer(inputs, **writing)
        writer.check(Comparison)
        return _status(writer.delivered(causalcli.compare(a, b, stable=stable)))

    graphs = [_source("a", "The old or true graph, or - for stdin."), _source("b", "The new graph, or - for stdin.")]
    stable = switch("Count only links whose stability moves from 0.8 or more to 0.2 or less, or back.", name="stable")
    quiet = replace(QUIET, help="Print nothing where the graphs agree.")
    example = "causalcli orient sample_data/linear.csv | causalcli compare sample_data/linear.truth.json -"
    return Subcommand("compare", run, run.__doc__, graphs, [stable, OUTPUT, _format(Comparison), quiet], [example])


def render() -> Subcommand:
    def run(inputs: Sequence[str], graph: str, **writing: Any) -> None:
        """Write a stored graph in another format."""
        writer = Writer(inputs, **writing)
        writer.check(Graph)
        graphs = graphs_from(graph)
        writer.report([each for each in graphs if not each.command])
        writer.write(graphs)

    graph = _source("graph", "A stored graph, or - for stdin.")
    example = "causalcli render sample_data/linear.truth.json -f dot"
    return Subcommand("render", run, run.__doc__, [graph], [OUTPUT, _format(Graph), QUIET], [example])


OTHERS = {"simulate": simulate, "compare": compare, "render": render}
NAMES = (*causalcli.COMMANDS, *OTHERS)


def subcommand(name: str) -> Subcommand:
    return OTHERS[name]() if name in OTHERS else on_table(name, getattr(causalcli, causalcli.COMMANDS[name]))


def in_order_of_help() -> list[str]:
    positions = {name: getattr(causalcli, function).position for name, function in causalcli.COMMANDS.items()}
    return [*sorted(positions, key=positions.__getitem__), *OTHERS]
