"""Moved to causalcli.simulator."""

from dataclasses import replace
from typing import Any

from causalcli import simulator

KINDS, Simulating, simulation = simulator.KINDS, simulator.Scenario, simulator.simulate


def simulate(kind: str, scenario: simulator.Scenario, rng: Any) -> Any:
    return simulation(kind, replace(scenario, seed=rng.bit_generator.seed_seq.entropy))
