import inspect

import pytest

import causalcli
from causalcli.cli.commands import NAMES, subcommand
from causalcli.options import split_names
from causalcli.simulator import KINDS
from tests.commands import SAMPLES, call

DATA = SAMPLES / "linear.csv"


def test_the_version_is_the_packages():
    assert call("--version") == (0, f"causalcli {causalcli.__version__}\n".encode(), "")


def test_no_arguments_list_the_commands():
    done = call()
    assert done.status == 0
    assert all(f"\n  {name} ".encode() in done.out for name in NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_help_is_plain_grouped_and_has_an_example(name):
    text = call(name, "--help").out.decode()
    assert text.isascii()
    assert "\nWriting:\n" in text
    assert f"causalcli {name} " in text.partition("\nExamples:\n")[2]


@pytest.mark.parametrize("name", NAMES)
def test_each_command_is_a_function_with_the_same_options(name):
    function = getattr(causalcli, name.replace("-", "_"))
    keywords, params = set(inspect.signature(function).parameters), subcommand(name).params
    about_files = {"output", "format", "quiet", "truth"}
    assert {param.name for param in params} - about_files == keywords - about_files


def test_the_help_lists_every_kind():
    assert ",".join(KINDS) in "".join(call("simulate", "--help").out.decode().split())


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        (["orent"], "Did you mean 'orient'?"),
        (["orient"], "DATA"),
        (["orient", DATA, "--alfa", "1"], "--alpha"),
        (["orient", DATA, "--alpha", "small"], "'--alpha': 'small' is not a number"),
        (["orient", DATA, "--alpha", "nan"], "--alpha"),
        (["orient", DATA, "--depth", "1.5"], "not a whole number"),
        (["orient", DATA, "--seed", "-1"], "--seed"),
        (["orient", DATA, "--method", "magic"], "magic"),
        (["orient", DATA, "--columns", ""], "''"),
        (["orient", DATA, "--columns", "a\nb"], "--columns"),
        (["orient", "absent.csv"], "absent.csv"),
        (["orient", "-", "--graph", "-"], "stdin"),
        (["orient", "-", "--knowledge", "/dev/stdin"], "stdin"),
        (["compare", "-", "-"], "stdin"),
        (["skeleton", DATA, "--latent"], "--latent"),
        (["test", DATA, "x0", "x77"], "x77"),
        (["simulate", "magic"], "linear"),
    ],
)
def test_bad_usage_gets_one_plain_line(words, naming):
    done = call(*words)
    assert done.refuses(naming), done
    assert done.err.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a, b,", ("a", "b")), ("", ()), ('"a,b",c', ("a,b", "c")), ('say "hi"', ('say "hi"',)), ("-99", ("-99",))],
)
def test_lists_of_names(text, expected):
    assert split_names(text) == expected


def test_a_repeated_list_adds_to_it():
    graph = call("skeleton", DATA, "--columns", "x0,x1", "--columns", "x2").json
    assert [node["id"] for node in graph["nodes"]] == ["x0", "x1", "x2"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("causalcli sk", b"skeleton"),
        ("causalcli orient --best", b"--best-guess"),
        ("causalcli test d --test k", b"kernel"),
    ],
)
def test_completion(line, expected, monkeypatch):
    monkeypatch.setenv("_CAUSALCLI_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", line)
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
    assert call().out.split() == [b"plain," + expected]


def test_completion_is_installed_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHELL", "/bin/zsh")
    (tmp_path / ".zshrc").write_text("mine")
    assert call("--install-completion").status == call("--install-completion").status == 0
    assert (tmp_path / ".zshrc").read_text() == "mine\nsource ~/.causalcli-complete.zsh\n"
    assert call("--show-completion").out.strip() == (tmp_path / ".causalcli-complete.zsh").read_bytes().strip()


def test_type_checkers_are_told_of_every_command():
    source = inspect.getsource(causalcli)
    assert all(f"import {name} as {name}\n" in source for name in causalcli.COMMANDS.values())
