"""Takes a command from its checked outputs, through the run, to the written result."""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from causalcli.cli.destinations import STDOUT, Destination, check_paths, destinations, refuse_on_terminal, write_all
from causalcli.cli.progress import bars
from causalcli.cli.streams import is_terminal, tell, wants_colour
from causalcli.errors import InputError, listed
from causalcli.io.files import GROUP, group_paths
from causalcli.io.formats import FORMATS, PICTURES, check_format, encode, extension, format_of
from causalcli.io.formats.text import group_title
from causalcli.io.plots import check_plot, draw
from causalcli.results import Graph, Result
from causalcli.run import GroupError

SHORT_TABLE_EDGES = 40


@dataclass(frozen=True)
class Writer:
    """What a command line says about writing."""

    inputs: Sequence[str] = ()
    grouped: bool = False
    can_plot: bool = False
    output: Sequence[str] = ()
    format: str | None = None
    plot: str | None = None
    quiet: bool = False

    def deliver(self, kind: type[Result], run: Callable[[], Result | Sequence[Result]]) -> Sequence[Result]:
        """Check the outputs, run, and write. Groups that were refused are reported after the others are written."""
        self.check(kind)
        if not self.grouped and any(GROUP in path for path in self._paths):
            raise InputError(f"{GROUP} stands for the value of each group. Add --by COLUMN, or leave it out.")
        try:
            with bars(not self.quiet):
                outcome = run()
        except GroupError as error:
            if error.results:
                self.delivered(error.results)
            raise
        return self.delivered(outcome)

    def delivered(self, outcome: Result | Sequence[Result]) -> Sequence[Result]:
        results = [outcome] if isinstance(outcome, Result) else outcome
        self.report(results)
        self.write(results)
        return results

    @property
    def destinations(self) -> list[Destination]:
        return destinations(self.output, self.format, "table" if is_terminal(sys.stdout) else "json", format_of)

    @property
    def _paths(self) -> list[str]:
        return [destination.path for destination in self.destinations] + ([self.plot] if self.plot else [])

    def check(self, kind: type[Result]) -> None:
        """Refuse now what could not be written after the run."""
        for destination in self.destinations:
            if self.can_plot and kind is not Graph and destination.format in PICTURES:
                raise InputError(f"This result is no graph. To draw it, use --plot FILE.{destination.format}.")
            check_format(kind, destination.format, several=self.grouped and GROUP not in destination.path)
            if FORMATS[destination.format].binary:
                refuse_on_terminal(destination)
        if self.plot is not None:
            check_plot(extension(self.plot))
            if self.grouped and GROUP not in self.plot:
                raise InputError(f"A plot shows one group. Make a file for each with --plot 'plot-{GROUP}.png'.")
        check_paths(self._paths, self.inputs)

    def report(self, results: Sequence[Result]) -> None:
        """Give the warnings and, on a terminal that gets no table, what `auto` picked."""
        if self.quiet:
            return
        if is_terminal(sys.stderr) and Destination(STDOUT, "table") not in self.destinations:
            _tell_once("", results, lambda result: filter(None, [result.settings.get("reason")]))
        _tell_once("warning: ", results, lambda result: result.warnings)

    def write(self, results: Sequence[Result]) -> None:
        """Encode everything before anything is written."""
        contents: list[tuple[str, bytes]] = []
        for destination in self.destinations:
            shown = [each for each in results if each.is_news or not self.quiet or destination.path != STDOUT]
            contents += [(path, self._encoded(part, destination)) for path, part in _files(destination.path, shown)]
        if self.plot:
            if any(result.picture is None for result in results):
                raise InputError("This result has nothing to plot. Leave out --plot.")
            contents += [(path, draw(one.picture, extension(self.plot))) for path, (one,) in _files(self.plot, results)]
        check_paths([path for path, _ in contents], self.inputs)
        write_all((path, [data]) for path, data in contents)
        if is_terminal(sys.stderr) and not self.quiet and (files := [path for path, _ in contents if path != STDOUT]):
            tell(f"Wrote {listed(files)}.")

    def _encoded(self, results: Sequence[Result], destination: Destination) -> bytes:
        if destination.path == STDOUT and is_terminal(sys.stdout):
            width, limit = shutil.get_terminal_size().columns, None if self.format else SHORT_TABLE_EDGES
            return encode(results, destination.format, width=width, colour=wants_colour(), limit=limit)
        return encode(results, destination.format)


def _files(template: str, results: Sequence[Result]) -> list[tuple[str, Sequence[Result]]]:
    """Each path with the results that it holds: all in one, or one each where the name has {group}."""
    if GROUP not in template:
        return [(template, results)]
    groups = [result.by for result in results if result.by]
    if len(groups) < len(results):
        raise InputError(f"{GROUP} stands for the value of each group, and there are none. Leave it out.")
    return [(str(path), [result]) for path, result in zip(group_paths(template, groups), results, strict=True)]


def _tell_once(prefix: str, results: Sequence[Result], lines_of: Callable[[Result], Iterable[str]]) -> None:
    """A line that every group has is said once. Any other names its group."""
    lines = [(result.by, line) for result in results for line in dict.fromkeys(lines_of(result))]
    counts = Counter(line for _, line in lines)
    named = (f"{group_title(by)}: {line}" if by and counts[line] < len(results) else line for by, line in lines)
    for line in dict.fromkeys(named):
        tell(prefix + line, wrapped=True)
