"""Former names."""

from causalcli.methods.structure.edges import EdgeStatistics as Figures
from causalcli.methods.structure.edges import edge_statistics as edge_figures

__all__ = ["Figures", "edge_figures"]
