import numpy as np
import pytest

from causalcli.commands.confounded_var import ConfoundedVarOptions
from causalcli.commands.confounded_var.pipeline import confounded_var
from causalcli.commands.subsample import SubsampleOptions
from causalcli.commands.subsample.pipeline import subsample
from causalcli.simulator import Scenario, simulate


@pytest.mark.parametrize(
    ("kind", "pipeline", "settings"),
    [
        ("subsampled", subsample, SubsampleOptions(factor=2)),
        ("aggregated", subsample, SubsampleOptions(factor=2, aggregate=True)),
        ("confounded-var", confounded_var, ConfoundedVarOptions()),
    ],
)
def test_each_kind_is_recovered_by_its_command(kind, pipeline, settings):
    made = simulate(kind, Scenario(variables=3, rows=5000, degree=1.4, gaps=0.001))
    model = pipeline(made.table, settings, np.random.default_rng(0)).model
    truth = np.zeros((3, 3))
    for edge in made.truth.edges:
        if edge.source in made.table.names:
            truth[made.table.names.index(edge.target), made.table.names.index(edge.source)] = edge.weight
    assert made.truth.model.items() <= model.items()
    assert (np.abs(model["transition"] - truth) < 4 * np.array(model["errors"])).all()
    assert model["identifiable"]
