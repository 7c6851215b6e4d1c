import numpy as np
import pytest

from causalcli.errors import InputError
from causalcli.prepare.screening import Screened
from causalcli.table import Column, Table


def table_of(values, **more):
    names = [*(f"x{k}" for k in range(values.shape[1])), *more]
    return Table.of(np.column_stack([values, *more.values()]).astype(float), map(Column, names))


def visits(rng, alike=1.0):
    person = rng.permutation(np.repeat(np.arange(50), 10))
    return alike * rng.normal(size=(50, 4))[person] + rng.normal(size=(500, 4)), person


@pytest.mark.parametrize("name", ["patient_id", "subject", "Site"])
def test_units_are_found_under_a_name_that_suggests_them(name):
    values, person = visits(np.random.default_rng(0))
    screened = Screened.of(table_of(values, **{name: person}), cluster=None)
    assert screened.clusters.columns == (name,)
    assert screened.clusters.labels.tolist() == person.tolist()
    assert name in screened.aside
    assert name not in screened.table.names


def test_an_id_whose_rows_are_not_alike_makes_no_clusters():
    for seed in range(20):
        values, person = visits(np.random.default_rng(seed), alike=0)
        assert Screened.of(table_of(values, patient_id=person), cluster=None).clusters is None


def test_the_option_names_the_units_or_denies_them():
    values, person = visits(np.random.default_rng(0))
    assert Screened.of(table_of(values, g=person), cluster="g").clusters.count == 50
    assert Screened.of(table_of(values, patient_id=person), cluster="").clusters is None
    with pytest.raises(InputError, match="tells no units apart"):
        Screened.of(table_of(values, g=0 * person), cluster="g")


def test_a_join_without_an_id_shows_its_units():
    rng = np.random.default_rng(0)
    values, person = visits(rng)
    values[:, :2] = rng.normal(size=(50, 2))[person]
    clusters = Screened.of(table_of(values), cluster=None).clusters
    assert (clusters.columns, clusters.count) == (("x0", "x1"), 50)


def test_a_curve_of_a_rounded_column_is_no_join():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 1000)
    assert Screened.of(table_of(rng.normal(size=(1000, 2)), age=age, u=(age - 50) ** 2), cluster=None).clusters is None


def test_copies_go_and_rows_that_are_alike_by_chance_stay():
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(200, 4)), rng.integers(3, size=(400, 4))
    sparse = rng.lognormal(size=(300, 6)) * (rng.random((300, 6)) < 0.1)
    cases = [(numbers.repeat(rng.integers(1, 6, 200), axis=0), 200), (codes.repeat(3, axis=0), 400)]
    for values, rows in [*cases, (codes, 400), (sparse, 300)]:
        assert Screened.of(table_of(values), cluster=None).table.rows == rows
