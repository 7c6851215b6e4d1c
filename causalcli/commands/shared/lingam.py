from causalcli.commands.shared.mechanisms import linear_non_gaussian

__all__ = ["linear_non_gaussian"]
