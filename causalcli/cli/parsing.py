"""From declared options to a Click command with plain help, which reads the same on a terminal and in a pipe."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import click

from causalcli.errors import InputError
from causalcli.options import SHARED_SECTIONS, Option, Source

STDIN = ("-", "/dev/stdin", "/dev/fd/0")


class Subcommand(click.Command):
    """Calls `function(inputs, **given)`, with the files that it will read and the options that were given."""

    def __init__(
        self,
        name: str,
        function: Callable[..., int | None],
        about: str | None,
        arguments: Sequence[Option[Any, Any]],
        options: Iterable[Option[Any, Any]],
        examples: Sequence[str],
    ) -> None:
        options = list(options)
        self.function, self.examples = function, examples
        self.sections = {"Arguments": arguments} | {
            (section or "options").title(): [option for option in options if option.section == section]
            for section in (None, *SHARED_SECTIONS)
        }
        params: list[click.Parameter] = [click.Argument([each.name], **_typed(each)) for each in arguments]
        params += [click.Option([*_flags(it), it.name], multiple=it.repeatable, **_typed(it)) for it in options]
        super().__init__(name, params=params, help=inspect.cleandoc(about or ""))

    def invoke(self, ctx: click.Context) -> int | None:
        given = {name: _joined(value) for name, value in ctx.params.items() if value is not None and value != ()}
        return self.function(_inputs(given), **given)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*(argument.metavar or "" for argument in self.sections["Arguments"]), "[OPTIONS]"]

    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """They stand in a section among the options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        terms = {
            each: f"{'' if heading == 'Arguments' else ', '.join(_flags(each))} {each.metavar or ''}".strip()
            for heading, section in self.sections.items()
            for each in section
        }
        width = max(map(len, terms.values()))
        for heading, section in self.sections.items():
            if section:
                with formatter.section(heading):
                    formatter.write_dl([(terms[each].ljust(width), each.help) for each in section])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in self.examples))


def _flags(option: Option[Any, Any]) -> list[str]:
    return [*filter(None, [option.short]), option.flag + f"/--no-{option.flag[2:]}" * option.negatable]


def _typed(option: Option[Any, Any]) -> dict[str, Any]:
    if option.metavar is None:
        return {"is_flag": True, "default": None}

    def parse(word: str) -> Any:
        try:
            return option.parse(word)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    def complete(ctx: click.Context, param: click.Parameter, begun: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        return [word for word in option.choices if word.startswith(begun)] or [CompletionItem(begun, type="file")]

    return {"type": parse, "metavar": option.metavar, "shell_complete": complete}


def _joined(value: Any) -> Any:
    """`--columns a,b --columns c` is one list."""
    return tuple(chain(*value)) if isinstance(value, tuple) and isinstance(value[0], tuple) else value


def _inputs(given: Mapping[str, Any]) -> list[str]:
    sources: list[str] = [value for value in given.values() if isinstance(value, Source)]
    if sum(source in STDIN for source in sources) > 1:
        raise InputError("Only one input can come from stdin ('-'). Save the other to a file and give its name.")
    return sources
