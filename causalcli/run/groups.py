"""Moved to `run.repeat`."""

from causalcli.run.repeat import Job

__all__ = ["Job"]
