"""Plain help, with the options under headings. It reads the same on a terminal and in a pipe."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from causalcli.cli.parsing import coerced_directly


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return coerced_directly(super().get_params(ctx))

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
    def get_params(self, ctx: Any) -> list[Any]:
        return coerced_directly(super().get_params(ctx))
