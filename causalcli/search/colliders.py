"""Former path."""

from causalcli.search.pc import Weights, one_at_a_time, orient_dag, orient_links, scored_triples, weigh_by_neighbours

__all__ = ["Weights", "one_at_a_time", "orient_dag", "orient_links", "scored_triples", "weigh_by_neighbours"]
