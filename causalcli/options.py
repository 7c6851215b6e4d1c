"""The options that commands share. Each is declared once, as a field, and is both a flag and a Python keyword.

A command's options are a frozen record that inherits from the groups here. The help is made from the fields, so this
module loads no numpy.
"""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from os import PathLike
from typing import Any, Generic, Self, TypeAlias, TypeVar, dataclass_transform, overload

from causalcli.errors import InputError, Note
from causalcli.results import DEFAULT_ALPHA, Graph, Knowledge, Tiers

Given = TypeVar("Given")
Held = TypeVar("Held")
Group = TypeVar("Group", bound="Options")

File: TypeAlias = str | PathLike[str]
Columns: TypeAlias = str | Sequence[str]
Graphs: TypeAlias = Graph | File | Iterable[Any]
"""Or several graphs, a list of pairs, a dict, a networkx graph, or an edge list or matrix as a frame."""

TESTS = ("auto", "fisherz", "rank", "chisq", "gsq", "mixed", "kernel")
SHARED_SECTIONS = ("time", "searching", "reading", "repeating", "writing")
"""The headings of the help that follow a command's own."""


@dataclass(eq=False)
class Option(Generic[Given, Held]):
    """A field that takes a `Given` or None, and holds a `Held`. Without a `metavar` it is a switch."""

    metavar: str | None
    help: str
    _: KW_ONLY
    default: Any = None
    parse: Callable[[str], Any] = str
    """From a word of the command line. A ValueError says what is wrong with it."""
    convert: Callable[[Any], Any] = lambda value: value
    """From any form of the value to the one that is held, which it leaves as it is."""
    choices: Collection[str] = ()
    least: int | None = None
    repeatable: bool = False
    negatable: bool = False
    """A switch that also has a --no- form, and is None where neither is given."""
    short: str | None = None
    section: str | None = None
    """The heading in the help. None stands for the command's own."""
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...
    @overload
    def __get__(self, record: object, owner: type) -> Held: ...
    def __get__(self, record: object, owner: type) -> Self | Held:
        return self if record is None else vars(record)[self.name]

    def __set__(self, record: object, value: Given | None) -> None:
        # A dataclass passes the field's own declaration for a keyword that was left out.
        held = self.default if value is None or isinstance(value, Option) else self.convert(value)
        if self.least is not None and held is not None and held < self.least:
            raise InputError(f"{self.flag} is a count and must be {self.least} or more, not {held}.")
        vars(record)[self.name] = held


Switch: TypeAlias = Option[bool, bool]
Count: TypeAlias = Option[int, int | None]
Text: TypeAlias = Option[str, str | None]
Choice: TypeAlias = Option[str, str]
Names: TypeAlias = Option[Columns, tuple[str, ...] | None]
GivenGraph: TypeAlias = Option[Graphs, Graph | None]


class Source(str):
    """A file that a command reads, or - for stdin. No output may replace it."""


def split_names(text: str) -> tuple[str, ...]:
    """A comma-separated list. As in CSV, double quotes protect a name that holds a comma."""
    try:
        cells = next(csv.reader([text], skipinitialspace=True))
    except csv.Error:
        raise ValueError("put double quotes around a name that holds a line break.") from None
    return tuple(cell.strip() for cell in cells if cell.strip())


def split_tiers(text: str) -> Tiers:
    """`age,sex < * < death`. Double quotes protect a name that holds a comma or a <."""
    tiers = tuple(map(split_names, re.split(r'<(?=(?:[^"]*"[^"]*")*[^"]*$)', text)))
    if len(tiers) < 2 or not all(tiers):
        raise InputError(f"--tiers {text!r} orders nothing. Put < between lists of names, as in 'age,sex < * < death'.")
    return tiers


def spelt_tiers(tiers: Iterable[Columns]) -> str:
    """The inverse of `split_tiers`."""

    def quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"' if re.search(r'[,<"\n]', name) else name

    return " < ".join(",".join(map(quoted, names_from(tier))) for tier in tiers)


def _orders_from(tiers: str | Sequence[Columns]) -> tuple[str, ...]:
    """One or several orders as the command line spells them, or one as a list of tiers."""
    spelt = isinstance(tiers, str) or all(isinstance(each, str) and "<" in each for each in tiers)
    return names_from(tiers) if spelt else (spelt_tiers(tiers),)


def _some_names(text: str) -> tuple[str, ...]:
    if not (found := split_names(text)):
        raise ValueError(f"{text!r} names no column.")
    return found


def _number(convert: Callable[[str], Any], what: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return convert(text)
        except ValueError:
            raise ValueError(f"{text!r} is not {what}.") from None

    return parse


whole = _number(int, "a whole number")
real = _number(float, "a number")


def names_from(names: Iterable[object]) -> tuple[str, ...]:
    """A lone string is one name, not a list of letters."""
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def graphs_from(source: Graphs) -> list[Graph]:
    from causalcli.io.formats import read_graphs

    if isinstance(source, list | tuple) and not source:
        raise InputError("The list of graphs or edges is empty. Give at least one.")
    if isinstance(source, list | tuple) and isinstance(source[0], Graph):
        return list(source)
    return [source] if isinstance(source, Graph) else read_graphs(source)


def graph_from(source: Graphs) -> Graph:
    first, *others = graphs_from(source)
    if others:
        raise InputError(f"--graph holds {len(others) + 1} graphs. Give one, or add the --by that made them.")
    return first


def _knowledge_from(source: Knowledge | File | Mapping[str, Any]) -> Knowledge:
    from causalcli.io.side_files import read_knowledge

    return source if isinstance(source, Knowledge) else read_knowledge(source)


def _targets_from(source: Mapping[Any, Columns] | File) -> Mapping[str, tuple[str, ...]]:
    from causalcli.io.side_files import read_targets

    given = source if isinstance(source, Mapping) else read_targets(source)
    return {str(condition): names_from(names) for condition, names in given.items()}


def switch(help: str, **more: Any) -> Switch:
    return Option(None, help, default=None if more.get("negatable") else False, **more)


def count(help: str, least: int | None = None, metavar: str = "N", **more: Any) -> Count:
    return Option(metavar, help, parse=whole, least=least, **more)


def probability(help: str, **more: Any) -> Option[Any, Any]:
    def checked(alpha: float) -> float:
        if not 0 < alpha < 1:
            raise InputError(f"--alpha is a probability and must lie between 0 and 1, not {alpha:g}.")
        return alpha

    return Option("P", help, parse=real, convert=checked, section="searching", **more)


def column(help: str, **more: Any) -> Text:
    return Option("COLUMN", help, **more)


def name_list(help: str, parse: Callable[[str], tuple[str, ...]] = split_names, **more: Any) -> Option[Any, Any]:
    return Option("A,B", help, parse=parse, convert=names_from, repeatable=True, **more)


def graph_file(help: str) -> GivenGraph:
    return Option("FILE", help, parse=Source, convert=graph_from)


def plot_file(help: str) -> Switch:
    """On the command line it names a file. A pipeline needs to know only that its result must carry a picture."""
    return Option("FILE", help, default=False, convert=bool, section="writing")


def method_among(methods: Mapping[str, Collection[str]]) -> Choice:
    """Each method comes with those of its options that some other method of the command cannot use."""
    help = f"One of {', '.join(methods)}. The default, auto, picks from the data."
    return Option("NAME", help, default="auto", choices=methods)


# Not declared frozen here: mypy would then read an inherited field as what it takes, not as what it holds.
@dataclass_transform(kw_only_default=True)
class Options:
    """A group of options. Every subclass is a frozen dataclass, whose fields are `Option`s."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True, eq=False, repr=False)

    def __post_init__(self) -> None:
        """Refuses values that are out of range, or that do not go together."""

    @classmethod
    def declared(cls) -> dict[str, Option[Any, Any]]:
        found = {field.name: field.default for field in fields(cls)}  # type: ignore[arg-type]
        return {name: option for name, option in found.items() if isinstance(option, Option)}

    @classmethod
    def parsed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords of a command line, where the reading of one word hangs on another."""
        return given

    def to(self, group: type[Group], **changes: Any) -> Group:
        """The options of another group or command, with the values of those that the two share."""
        shared = {name: value for name, value in vars(self).items() if name in group.declared()}
        return group(**shared | changes)

    def asked(self, names: Iterable[str]) -> list[str]:
        """The flags of those of these options that were given."""
        declared = self.declared()
        return [declared[n].flag for n in names if n in declared and getattr(self, n) != declared[n].default]

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that say where or when a row belongs. They are read as they were written."""
        return ()

    @property
    def needed(self) -> tuple[str, ...]:
        """The only columns to read, or none for all."""
        return self.to(Selecting).columns

    def also_read(self, name: str) -> bool:
        """Whether to read this column too, as a key, where only some are `needed`."""
        return False

    def notes(self) -> Iterator[Note]:
        """Warnings about the options themselves, which every result carries."""
        for graph in vars(self).values():
            if isinstance(graph, Graph) and not graph.command:  # No run made it, so they say how it was read.
                yield from (Note("graph-read", text) for text in graph.warnings)

    def reading(self, data: object, by: str | None) -> Self:
        """Told where the table comes from, for a command that has to say so."""
        return self


class Reading(Options):
    """What every command on a table takes."""

    categorical: Names = name_list(
        "Read these columns as categories; '' reads all codes as numbers.", section="reading"
    )
    levels: Option[Columns, tuple[str, ...]] = Option(
        "'LOW<HIGH'",
        "The order of worded answers. Repeat it for each scale.",
        default=(),
        convert=names_from,
        repeatable=True,
        section="reading",
    )
    missing: Option[Sequence[str | float], tuple[str, ...] | None] = name_list(
        "Codes that stand for a missing value, such as -99; '' says that none does.",
        lambda text: split_names(text) or ("",),
        section="reading",
    )
    separator: Text = Option("CHAR", "The separator between cells, if it is misjudged.", section="reading")
    sheet: Text = Option("NAME", "The sheet of a workbook, if it is misjudged.", section="reading")
    encoding: Text = Option("NAME", "The text encoding, if it is misjudged.", section="reading")
    jobs: Count = count(
        "Share the repeated runs among at most this many cores (default: all allowed).", section="repeating"
    )
    scheduler: Text = Option("ADDRESS", "Send the repeated runs to this Dask cluster instead.", section="repeating")


class Selecting(Reading):
    columns: Option[Columns, tuple[str, ...]] = name_list(
        "Use only these columns.", _some_names, default=(), section="reading"
    )
    exclude: Option[Columns, tuple[str, ...]] = name_list("Leave these columns out.", default=(), section="reading")


class Seeded(Options):
    seed: Option[int, int] = Option(
        "N", "The seed of every random choice (default 0).", default=0, parse=whole, section="searching"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed < 0:
            raise InputError(f"--seed must be 0 or more, not {self.seed}.")


class Fitting(Selecting, Seeded):
    alpha: Option[float, float | None] = probability(
        f"A larger value accepts more links (for a test, {DEFAULT_ALPHA} by default)."
    )
    knowledge: Option[Knowledge | File | Mapping[str, Any], Knowledge | None] = Option(
        "FILE",
        'Tiers, forbidden and required edges, in Tetrad\'s format or as TOML: tiers = [["a"], ["b", "c"]].',
        parse=Source,
        convert=_knowledge_from,
        section="searching",
    )
    tiers: Option[str | Sequence[Columns], tuple[str, ...]] = Option(
        "'A,B < C'",
        "What comes before what, as in 'age,sex < * < death'. * is every other column. Repeatable.",
        default=(),
        convert=_orders_from,
        repeatable=True,
        section="searching",
    )
    randomized: Option[Columns, tuple[str, ...]] = name_list(
        "These were assigned by chance, so nothing causes them.", _some_names, default=(), section="searching"
    )

    def __post_init__(self) -> None:
        """`knowledge` comes to hold the tiers and the randomized columns too."""
        super().__post_init__()
        if self.tiers or self.randomized:
            known = self.knowledge or Knowledge()
            orders = tuple(dict.fromkeys((*known.orders, *map(split_tiers, self.tiers))))
            randomized = tuple(dict.fromkeys((*known.randomized, *self.randomized)))
            vars(self)["knowledge"] = replace(known, orders=orders, randomized=randomized)

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.knowledge is not None and len(self.knowledge.tiers) == 1:
            text = 'One tier alone orders nothing. To put its columns before all others, add the tier ["*"] after it.'
            yield Note("single-tier", text, self.knowledge.tiers[0])

    @property
    def level(self) -> float:
        """The significance level of each test."""
        return DEFAULT_ALPHA if self.alpha is None else self.alpha


class Testing(Options):
    test: Choice = Option(
        "NAME", f"The independence test: {', '.join(TESTS)}.", default="auto", choices=TESTS, section="searching"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.test not in TESTS:
            raise InputError(f"There is no --test {self.test!r}. Choose from {', '.join(TESTS)}.")


class Conditioning(Options):
    depth: Count = count("Condition on at most this many variables.", 0, section="searching")


class Choosing(Options):
    """A command with several methods declares `method` again, with its own."""

    method: Choice = method_among({"auto": ()})

    def check_method(self, *also_usable: str) -> None:
        """Refuse an unknown method, and any option that the chosen one would have to ignore."""
        methods = type(self).method.choices
        assert isinstance(methods, Mapping)
        if self.method not in methods:
            raise InputError(f"There is no --method {self.method!r} here. Choose from {', '.join(methods)}.")
        usable = {*methods[self.method], *also_usable}
        for flag in self.asked(name for own in methods.values() for name in own if name not in usable):
            raise InputError(f"--method {self.method} cannot use {flag}. Leave it out, or choose another method.")


class Clustered(Options):
    cluster: Text = column(
        "Rows that share its value are not independent. By default such a column is sought; '' says there is none.",
        section="searching",
    )

    @property
    def keys(self) -> tuple[str, ...]:
        return (*super().keys, *filter(None, [self.cluster]))


class Contextual(Options):
    context: Text = column("The time, index or site along which mechanisms may change.", section="searching")

    @property
    def keys(self) -> tuple[str, ...]:
        return (*filter(None, [self.context]), *super().keys)


class Targeted(Contextual):
    targets: Option[Mapping[Any, Columns] | File, Mapping[str, tuple[str, ...]] | None] = Option(
        "FILE",
        'With --context: what each experiment acted on, as JSON: {"control": [], "knock-out": ["a"]}.',
        parse=Source,
        convert=_targets_from,
        section="searching",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.targets is not None and self.context is None:
            raise InputError("--targets needs --context, which names the column that holds each row's condition.")


class Timing(Options):
    time: Text = column("The column of time stamps or steps, if it is misjudged.", section="time")
    panel: Text = column("The column that names units, which share one model.", section="time")
    long: Names = Option(
        "NAME,VALUE",
        "The file has one row per reading, with its name and value in these columns.",
        parse=split_names,
        convert=names_from,
        section="time",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.long is not None and len(set(self.long)) != 2:
            raise InputError("--long takes two columns, NAME,VALUE: the one that names each reading, and its value.")

    @property
    def keys(self) -> tuple[str, ...]:
        return (*super().keys, *filter(None, (self.time, self.panel, *(self.long or ())[:1])))


class Arranging(Contextual, Timing):
    """All that lays the rows of a table out as series."""

    difference: Switch = switch("Use each series' changes instead of its levels.")


class Plotting(Options):
    plot: Switch = plot_file("Draw the result as a png, svg or pdf file.")


class Resampling(Options):
    bootstrap: Count = count(
        "Give each edge its stability over this many half-samples. 100 is usual.", section="repeating"
    )

    def pinned(self, whole: Graph) -> Self:
        """With what the run on the whole table chose, so far as its halves must agree to be comparable."""
        return self

    @property
    def reach(self) -> int | None:
        """The steps that must stay together where the rows are a series. None where they can be drawn one by one."""
        return 1 if isinstance(self, Timing) else None


class Searching(Choosing, Fitting, Conditioning, Testing, Contextual, Resampling):
    """What a search for links among columns takes."""

    def resolved(self, by_tests: str = "pc") -> Self:
        """To ask `auto` for a test or a depth is to ask for the method that has a use for them."""
        return replace(self, method=by_tests) if self.method == "auto" and self.asked(("test", "depth")) else self
