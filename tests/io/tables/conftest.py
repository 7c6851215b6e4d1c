import pytest

from causalcli.io.tables import ReadOptions, read_table


@pytest.fixture(params=["as a small file", "as a large file"])
def read(request, tmp_path, monkeypatch):
    """Reads text or bytes as the content of a file."""
    if request.param == "as a large file":
        monkeypatch.setattr("causalcli.io.tables.delimited.CSV_MODULE_CHARACTERS", 0)
        monkeypatch.setattr("causalcli.io.tables.series.PYTHON_CELLS", 0)

    def read(content, **options):
        path = tmp_path / "run [1]*.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options))

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few hundred rows take the path of a file that is larger than memory."""
    monkeypatch.setattr("causalcli.io.tables.delimited.BLOCK_CHARACTERS", 300)
    monkeypatch.setattr("causalcli.io.tables.parquet.BATCH_CELLS", 1)
    monkeypatch.setattr("causalcli.io.tables.parquet.PARQUET_BATCH_ROWS", 64)
    monkeypatch.setattr("causalcli.spill.MEMORY_CELLS", 100)
    monkeypatch.setattr("causalcli.table.MEMORY_CELLS", 100)
