"""Plain help, with the options under headings. It reads the same on a terminal and in a pipe."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from causalcli.cli.parsing import DirectCoercion


class Command(TyperCommand):
    def __init__(self, **declared: Any) -> None:
        super().__init__(**declared)
        _coerce_directly(self.params)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(param.metavar or "" for param in self.params if param.param_type_name == "argument"), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.params:
            heading = getattr(param, "rich_help_panel", None) or "Arguments"
            flags = ", ".join(flag for flag in param.opts if flag.startswith("-"))
            entry = f"{flags} {param.metavar or ''}".strip(), getattr(param, "help", "")
            sections.setdefault(heading, []).append(entry)
        width = max(len(term) for entries in sections.values() for term, _ in entries)
        for heading, entries in sections.items():
            with formatter.section(heading):
                formatter.write_dl([(term.ljust(width), text) for term, text in entries])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """The epilog holds examples, which must not be wrapped."""
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in (self.epilog or "").splitlines()))


class Program(TyperGroup):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        _coerce_directly(self.params)
        return super().main(*args, **kwargs)


def _coerce_directly(params: list[Any]) -> None:
    for param in params:
        param.get_runtime_param = DirectCoercion
