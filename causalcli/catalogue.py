"""The independence tests, and the methods of `skeleton` and `orient`: one row each, imported only when used.

The help, the checks on options and the pipelines all take their names from here.
"""

from typing import Any, NamedTuple


class Entry(NamedTuple):
    place: str
    """As `module:function`, within this package."""
    options: tuple[str, ...] = ()
    """The fields of `Settings` that a method can use, beyond those that all of its command's methods can."""

    def load(self) -> Any:
        from pkgutil import resolve_name

        return resolve_name(f"causalcli.{self.place}")


INDEPENDENCE_TESTS = {
    "fisherz": Entry("commands.shared.structure:fisherz"),
    "rank": Entry("commands.shared.structure:rank"),
    "chisq": Entry("commands.shared.structure:chisq"),
    "gsq": Entry("commands.shared.structure:gsq"),
    "mixed": Entry("commands.shared.structure:mixed"),
    "kernel": Entry("commands.shared.structure:kernel"),
}
"""Each is a function (Dataset, Generator) -> IndependenceTest."""

SKELETON_METHODS = {
    "auto": Entry("commands.shared.structure:by_order"),
    "order": Entry("commands.shared.structure:by_order"),
    "pc": Entry("commands.shared.structure:by_pc", ("test", "depth")),
}
"""Each is a function (Study, Settings, Generator) -> Finding."""

ORIENT_METHODS = {
    "auto": Entry("commands.orient.pipeline:class_and_mechanisms", ("latent", "best_guess")),
    "order": Entry("commands.orient.pipeline:class_by_order", ("latent", "best_guess")),
    "pc": Entry("commands.orient.pipeline:class_by_pc", ("test", "depth", "best_guess")),
    "fci": Entry("commands.orient.pipeline:class_by_fci", ("test", "depth", "latent")),
    "lingam": Entry("commands.shared.lingam:linear_non_gaussian", ("best_guess",)),
    "ica-lingam": Entry("commands.shared.lingam:linear_non_gaussian", ("best_guess",)),
    "cyclic": Entry("commands.shared.lingam:linear_non_gaussian", ("best_guess",)),
    "anm": Entry("commands.orient.pipeline:class_and_mechanisms", ("best_guess",)),
    "pnl": Entry("commands.orient.pipeline:class_and_mechanisms", ("best_guess",)),
    "igci": Entry("commands.orient.pipeline:class_and_mechanisms", ("best_guess",)),
}
"""Each is a function (Study, Settings, Generator) -> Graph."""
