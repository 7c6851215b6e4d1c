"""A command on a table: its options, its pipeline and its examples. Calling it reads the table and runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar, Union, cast, overload

from causalcli.errors import listed
from causalcli.options import Columns, File, Options, Resampling, Seeded, Selecting, graphs_from
from causalcli.results import Result

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from numpy.random import Generator
    from numpy.typing import ArrayLike

    from causalcli.table import Table

Data: TypeAlias = Union[File, "pl.DataFrame", "pd.DataFrame", "ArrayLike"]

P = ParamSpec("P")
R = TypeVar("R", bound=Result)
Own = TypeVar("Own", bound=Options)

Pipeline: TypeAlias = Callable[["Table", Own, "Generator"], R]
"""A pipeline reads no file and prints nothing, so it can be repeated on any part of a table."""


def read(source: object, options: Options, by: str | None = None) -> "Table":
    from causalcli.io.tables import ReadOptions, read_table

    reading = vars(options.to(Selecting, columns=options.needed))
    asked = {name: value for name, value in reading.items() if name in ReadOptions.__annotations__}
    keys = (*options.keys, *([] if by is None else [by]))
    return read_table(source, ReadOptions(**asked, keys=keys, also_read=options.also_read))


@dataclass(eq=False)
class Command(Generic[P, R]):
    """Its name and help are those of the pipeline, and its keywords `P` are the fields of its options."""

    pipeline: Pipeline[Any, R]
    options: type[Options]
    result: type[Result]
    examples: Sequence[str]
    position: int
    """Its place in the list of commands."""
    arguments: Sequence[str] = ()
    """The options that follow the data without a flag."""
    about: str | None = None
    """What its graph is about, where that is not the columns as they were measured."""

    __test__ = False  # Or pytest would collect `test` from any module that imports it.

    def __post_init__(self) -> None:
        update_wrapper(self, self.pipeline)
        keywords = [name for name in (*self.options.declared(), "by") if name not in self.arguments]
        self.__signature__ = Signature(
            [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("data", *self.arguments)]
            + [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in keywords]
        )

    def __reduce__(self) -> str:
        return self.pipeline.__name__

    @overload
    def __call__(self, data: Data, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, data: Data, by: str, *args: P.args, **kwargs: P.kwargs) -> list[R]: ...
    @overload
    def __call__(self, data: Data, x: Columns, y: Columns, *, by: None = None, **options: Any) -> R: ...
    @overload
    def __call__(self, data: Data, x: Columns, y: Columns, *, by: str, **options: Any) -> list[R]: ...
    def __call__(self, *args: Any, **kwargs: Any) -> R | list[R]:
        from causalcli.run.repeat import Job, repeated

        if unknown := kwargs.keys() - self.__signature__.parameters.keys():
            known = ", ".join(self.options.declared())
            raise TypeError(f"Unexpected keyword {listed(sorted(unknown))}. The options here are {known}.")
        given = dict(self.__signature__.bind(*args, **kwargs).arguments)
        data, by = given.pop("data"), given.pop("by", None)
        graphs = graphs_from(given.pop("graph")) if by is not None and given.get("graph") is not None else []
        # The data is read last: it is the slowest thing to find fault with.
        options = self.options(**given).reading(data, by)
        job = Job(self.run, options, options.to(Seeded).seed)
        reading, resamples = options.to(Selecting), options.to(Resampling).bootstrap
        if (by, resamples, reading.jobs, reading.scheduler) == (None,) * 4:
            return job(read(data, options))
        from causalcli.run.workers import Resources

        return repeated(
            job, partial(read, data, options, by), by, resamples, Resources(reading.jobs, reading.scheduler), graphs
        )

    def run(self, table: "Table", options: Options, rng: "Generator") -> R:
        """The pipeline, in a form that another process can find by name."""
        result = self.pipeline(table, options, rng)
        return replace(result, warnings=(*options.notes(), *result.warnings))


def command(
    options: Callable[P, Own], result: type[R], *examples: str, **more: Any
) -> Callable[[Pipeline[Own, R]], Command[P, R]]:
    """Declare a command. The pipeline imports its work late, so that the help loads no numpy."""
    return lambda pipeline: Command(pipeline, cast(type[Options], options), result, examples, **more)
