"""Takes a command from its checked outputs, through the run, to the written result."""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from causalcli.cli.destinations import (
    STDOUT,
    Destination,
    check_paths,
    destinations,
    refuse_binary_on_terminal,
    write_all,
)
from causalcli.cli.progress import bars
from causalcli.cli.streams import is_terminal, tell, wants_colour
from causalcli.errors import InputError
from causalcli.io.files import GROUP, group_paths
from causalcli.io.formats import FORMATS, check_format, encode, format_of
from causalcli.io.formats.text import group_title
from causalcli.results import Result
from causalcli.run import GroupError

SHORT_TABLE_EDGES = 40


@dataclass(frozen=True)
class Writer:
    """What a command line says about writing."""

    inputs: Sequence[str] = ()
    grouped: bool = False
    output: Sequence[str] = ()
    format: str | None = None
    quiet: bool = False

    def deliver(self, kind: type[Result], run: Callable[[], Result | Sequence[Result]]) -> None:
        """Check the outputs, run, and write. Groups that were refused are reported after the others are written."""
        self.check(kind)
        if not self.grouped and any(GROUP in path for path in self.output):
            raise InputError(f"{GROUP} in -o stands for the value of each group. Add --by COLUMN, or leave it out.")
        try:
            with bars(not self.quiet):
                outcome = run()
        except GroupError as error:
            if error.results:
                self.report(error.results)
                self.write(error.results)
            raise
        results = [outcome] if isinstance(outcome, Result) else outcome
        self.report(results)
        self.write(results)

    @property
    def destinations(self) -> list[Destination]:
        return destinations(self.output, self.format, "table" if is_terminal(sys.stdout) else "json", format_of)

    def check(self, kind: type[Result]) -> None:
        """Refuse now what could not be written after the run."""
        for destination in self.destinations:
            check_format(kind, destination.format, several=self.grouped and GROUP not in destination.path)
            if FORMATS[destination.format].binary:
                refuse_binary_on_terminal(destination)
        check_paths([destination.path for destination in self.destinations], self.inputs)

    def report(self, results: Sequence[Result]) -> None:
        """Give the warnings and, on a terminal that gets no table, what `auto` picked."""
        if self.quiet:
            return
        if is_terminal(sys.stderr) and Destination(STDOUT, "table") not in self.destinations:
            _tell_once("", results, lambda result: filter(None, [result.settings.get("reason")]))
        _tell_once("warning: ", results, lambda result: result.warnings)

    def write(self, results: Sequence[Result], *, printed: Sequence[Result] | None = None) -> None:
        """Encode everything before anything is written. Stdout gets `printed`, if that is given."""
        contents = [
            content
            for destination in self.destinations
            for content in self._encoded(
                destination, printed if printed is not None and destination.path == STDOUT else results
            )
        ]
        check_paths([path for path, _ in contents], self.inputs)
        write_all((path, [data]) for path, data in contents)

    def _encoded(self, destination: Destination, results: Sequence[Result]) -> Iterator[tuple[str, bytes]]:
        if destination.path == STDOUT and is_terminal(sys.stdout):
            width, limit = shutil.get_terminal_size().columns, None if self.format else SHORT_TABLE_EDGES
            yield STDOUT, encode(results, destination.format, width=width, colour=wants_colour(), limit=limit)
        elif GROUP in destination.path:
            groups = [result.by for result in results if result.by]
            if len(groups) < len(results):
                raise InputError(f"{GROUP} in -o stands for the value of each group, and there are none. Leave it out.")
            for path, result in zip(group_paths(destination.path, groups), results, strict=True):
                yield str(path), encode([result], destination.format)
        else:
            yield destination.path, encode(results, destination.format)


def _tell_once(prefix: str, results: Sequence[Result], lines_of: Callable[[Result], Iterable[str]]) -> None:
    """A line that every group has is said once. Any other names its group."""
    lines = [(result.by, line) for result in results for line in dict.fromkeys(lines_of(result))]
    counts = Counter(line for _, line in lines)
    named = (f"{group_title(by)}: {line}" if by and counts[line] < len(results) else line for by, line in lines)
    for line in dict.fromkeys(named):
        tell(prefix + line)
