"""The program as Click sees it: the commands, the version and shell completion."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from causalcli import __version__
from causalcli.cli.commands import NAMES, in_order_of_help, subcommand
from causalcli.cli.status import DONE
from causalcli.errors import InputError

NAME = "causalcli"
START_UP_FILES = {"bash": "~/.bashrc", "zsh": "~/.zshrc", "fish": "~/.config/fish/config.fish"}


class Program(click.Group):
    """It loads a command only when that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return in_order_of_help()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in NAMES:
            return subcommand(cmd_name)
        from difflib import get_close_matches

        if not ctx.resilient_parsing and (close := get_close_matches(cmd_name, NAMES, n=1)):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {close[0]!r}?")
        return None


def _completion(ctx: click.Context, param: click.Parameter, asked: bool) -> None:
    """Print the completion script of the user's shell, or have its start-up file load that."""
    if not asked or ctx.resilient_parsing:
        return
    from click.shell_completion import get_completion_class

    shell = Path(os.environ.get("SHELL", "pwsh")).stem.replace("pwsh", "powershell")
    if (completion := get_completion_class(shell)) is None:
        raise InputError("There is completion for bash, zsh, fish and pwsh. Set SHELL to one of them.")
    script = completion(ctx.command, {}, NAME, "_CAUSALCLI_COMPLETE").source()
    if param.name == "install_completion":
        if shell not in START_UP_FILES:
            raise InputError(f"Add this line to $PROFILE: {NAME} --show-completion | Out-String | Invoke-Expression")
        saved, start_up = Path(f"~/.{NAME}-complete.{shell}").expanduser(), Path(START_UP_FILES[shell]).expanduser()
        saved.write_text(script)
        start_up.parent.mkdir(parents=True, exist_ok=True)
        with start_up.open("a+b") as file:
            file.seek(0)
            if (line := f"source ~/{saved.name}\n".encode()) not in file.read():
                file.write(b"\n" + line)
        script = f"{start_up} now loads the completion. Open a new shell to use it."
    click.echo(script)
    ctx.exit()


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message=f"{NAME} %(version)s")
@click.option("--install-completion", is_flag=True, callback=_completion, help="Add completion to this shell.")
@click.option("--show-completion", is_flag=True, callback=_completion, help="Print the script that does so.")
def program(**_: bool) -> None:
    """Find cause and effect in tables. Start with: causalcli inspect data.csv"""


def dispatch(arguments: Sequence[str]) -> int:
    try:
        return int(program.main(list(arguments) or ["--help"], NAME, standalone_mode=False) or DONE)
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        fault, named = error.format_message(), [name for name in arguments[:1] if name in NAMES]
        stop = "" if fault.endswith((".", "?", "?)")) else "."
        raise InputError(f"{fault}{stop} See '{' '.join([NAME, *named])} --help'.") from None
