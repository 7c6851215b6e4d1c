"""`changes`: which mechanisms change with a context, how, and when."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.changes import ChangesOptions
from causalcli.commands.changes.results import Changes, ChangesPicture, Course, parts_in_words
from causalcli.commands.changes.system import System, system_of
from causalcli.commands.shared.context import account_of, drivers_of
from causalcli.errors import InputError
from causalcli.graph.walks import ancestors
from causalcli.methods.changing.forces import driving_forces, jumps_of
from causalcli.methods.changing.regression import ChangingFit
from causalcli.methods.changing.search import sample_of
from causalcli.methods.changing.segments import Segments
from causalcli.table import Table

SECOND_FORCE = 0.1
"""A second curve is reported if it explains this share of a change."""
MOVED = 0.01


def changes(table: Table, options: ChangesOptions, rng: Generator) -> Changes:
    if options.context is None:
        raise InputError("Name the column of times or domains with --context, as in --context date.")
    edges = () if options.graph is None else options.graph.edges
    if options.lags is not None or any(edge.lag for edge in edges):
        from causalcli.commands.changes.system import lagged_system_of

        system = lagged_system_of(table, options, rng)
    else:
        system = system_of(table, options, rng)
    fits = {node: fit for node, own in enumerate(system.parents) if (fit := system.rows.fit(node, own)).changes}
    jumps = {node: _jumps(system, node, fit) for node, fit in fits.items()}
    segments, fits = _sharpened(system, fits, jumps)
    forces, accounts = {}, {}
    for node in sorted(fits, key=lambda node: -fits[node].size):
        name = system.names[node]
        forces[name], accounts[name] = _followed(system, node, fits[node], segments, jumps[node])
    downstream = _downstream(system, fits)
    moments = system.cells[segments.starts + segments.counts // 2]
    result = Changes(
        command="changes",
        rows=system.rows.count,
        settings=system.settings,
        warnings=system.warnings,
        context=system.context.values(moments),
        forces=forces,
        mechanisms=accounts,
        downstream=downstream,
        steady=[name for name in system.as_filed if name not in forces and name not in downstream],
        shared_drivers=drivers_of(fits, system.names, segments),
    )
    return replace(result, picture=_picture(system, result, moments, jumps)) if options.plot else result


def _causes(system: System, node: int) -> list[Floats]:
    return [system.rows.term(parent) for parent in system.parents[node]]


def _jumps(system: System, node: int, fit: ChangingFit) -> list[int]:
    if system.context.column.kind == "category":
        return []
    return jumps_of(fit, _causes(system, node), system.rows.segments, system.cells)


def _sharpened(
    system: System, fits: dict[int, ChangingFit], jumps: Mapping[int, list[int]]
) -> tuple[Segments, dict[int, ChangingFit]]:
    """Each mechanism fitted again with steps at its own jumps and at no other's, so that curves are sharp and plain."""
    if system.context.has_domains:
        return system.rows.segments, fits
    old = system.rows.segments
    every = sorted({row for rows in jumps.values() for row in rows})
    segments, sharper = Segments.in_time(system.cells, every, old.cycles), {}
    for node, fit in fits.items():
        others = [k for k, row in enumerate(every) if row not in jumps[node]]
        own = replace(segments, basis=np.delete(segments.basis, others, axis=1))
        again = replace(system.rows, segments=own).fit(node, system.parents[node])
        sharper[node] = again if again.changes else _moved_to(fit, old, segments)
    return segments, sharper


def _moved_to(fit: ChangingFit, old: Segments, new: Segments) -> ChangingFit:
    moved = {part: change._replace(curve=new.means(old.per_row(change.curve))) for part, change in fit.changes.items()}
    return replace(fit, changes=moved, noise=new.means(old.per_row(fit.noise)))


def _followed(
    system: System, node: int, fit: ChangingFit, segments: Segments, jumps: list[int]
) -> tuple[list[float], dict[str, Any]]:
    """A mechanism's driving force, and what else is known of its change."""
    context, causes = system.context, _causes(system, node)
    labels = [system.label(parent) for parent in system.parents[node]]
    curves, shares = driving_forces(fit, causes, segments)
    domains = context.domains(system.cells, segments)
    account = account_of(fit, labels, causes, segments, domains) | {"causes": labels, "explained": float(shares[0])}
    if context.column.kind != "category":
        steps = np.diff(curves[0])[np.searchsorted(segments.starts, jumps) - 1].tolist()
        account["jumps"] = [
            {"at": at, "by": by} for at, by in zip(context.values(system.cells[jumps]), steps, strict=True)
        ]
    if shares[1] >= SECOND_FORCE:
        account["second"] = {"explained": float(shares[1]), "force": curves[1].round(6).tolist()}
    return curves[0].round(6).tolist(), account


def _downstream(system: System, fits: Mapping[int, ChangingFit]) -> dict[str, list[str]]:
    size, sample = len(system.names), sample_of(system.rows)
    arrows = np.zeros((size, size), dtype=bool)
    for node, parents in enumerate(system.parents):
        arrows[[parent % size for parent in parents], node] = True
    found = {}
    for name in system.as_filed:
        node = system.names.index(name)
        sources = sorted(ancestors(arrows, [node]) & fits.keys(), key=lambda source: -fits[source].size)
        past = [parent for parent in system.parents[node] if parent % size == node]
        if sources and node not in fits and sample.fit(node, past).p_value < MOVED:
            found[name] = [system.names[source] for source in sources]
    return found


def _picture(system: System, result: Changes, moments: Floats, jumps: Mapping[int, list[int]]) -> ChangesPicture:
    courses = []
    for name, account in result.mechanisms.items():
        figures = f"size {account['size']:.2f}  ·  explains {account['explained']:.0%}"
        summary = f"{parts_in_words(account['parts'], 3)}  ·  {figures}"
        cells = system.cells[jumps[system.names.index(name)]]
        marks = list(zip(cells.tolist(), map(str, system.context.values(cells)), strict=True))
        shifted = [result.context.index(shift["domain"]) for shift in account.get("shifted_in", ())]
        courses.append(Course(name, summary, result.forces[name], marks, shifted))
    labels, context = list(map(str, result.context)), system.context
    return ChangesPicture(context.name, moments.tolist(), labels, context.has_domains, courses, list(result.downstream))
