import pytest

from causalcli.io.tables import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as the content of a file."""

    def read(content, **options):
        path = tmp_path / "run [1]*.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options))

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few hundred rows take the path of a file that is larger than memory."""
    monkeypatch.setattr("causalcli.io.tables.delimited._BLOCK_CHARACTERS", 300)
    monkeypatch.setattr("causalcli.io.tables.parquet._CHUNK_CELLS", 1)
    monkeypatch.setattr("causalcli.io.tables.parquet._FEWEST_ROWS", 64)
    monkeypatch.setattr("causalcli.spool.MEMORY_CELLS", 100)
    monkeypatch.setattr("causalcli.table.MEMORY_CELLS", 100)
