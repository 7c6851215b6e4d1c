"""Moved to causalcli.simulator."""

from typing import Any

from causalcli.simulator import Scenario


def Design(variables: int = 10, rows: int = 1000, **more: Any) -> Scenario:
    return Scenario(variables=variables, rows=rows, **more)
