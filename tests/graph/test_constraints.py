import pytest

from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.results import Knowledge

NAMES = ["age", "diet", "mood", "weight"]


def test_names_become_positions_and_ignored_ones_drop_out():
    knowledge = Knowledge(
        tiers=(("age", "id"), ("weight",)), forbidden=(("mood", "diet"),), required=(("diet", "weight"), ("id", "age"))
    )
    constraints = Constraints.of(knowledge, NAMES, ignored={"id"})
    assert pairs_in(constraints.not_ancestor) == [(3, 0)]
    assert pairs_in(constraints.forbidden) == [(2, 1), (3, 0)]
    assert pairs_in(constraints.required) == [(1, 3)]
    assert Constraints.of(None, NAMES).empty


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        (Knowledge(required=(("age", "Wieght"),)), "'Wieght'.*Did you mean 'weight'"),
        (Knowledge(tiers=(("zzz",),)), "'zzz' for the knowledge"),
        (Knowledge(tiers=(("age",), ("diet", "age"))), "'age' in two tiers"),
        (Knowledge(required=(("age", "age"),)), "cycle through 'age'"),
        (Knowledge(required=(("age", "diet"), ("diet", "mood"), ("mood", "diet"))), "cycle through 'diet', 'mood'"),
        (Knowledge(required=(("age", "diet"),), forbidden=(("age", "diet"),)), "both requires and forbids"),
        (
            Knowledge(tiers=(("age",), ("weight",)), required=(("weight", "mood"), ("mood", "age"))),
            "from 'weight' to 'age', which is in an earlier tier",
        ),
    ],
)
def test_contradictions_are_refused_by_name(knowledge, message):
    with pytest.raises(InputError, match=message):
        Constraints.of(knowledge, NAMES)
