import os
import subprocess
import sys

import pytest

from causalcli.errors import InputError
from causalcli.io.files import check_output, group_paths, replacing


def write_atomically(path, data):
    with replacing(path) as file:
        file.write(data)


def test_permissions_and_links_are_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o640


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    write_atomically(tmp_path / ("n" * 255), b"")
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("failure", [KeyboardInterrupt, SystemExit, OSError])
def test_a_failure_leaves_only_the_old_file(tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    (tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        write_atomically(tmp_path / "out", b"new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_fifo_is_written_and_not_replaced(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    check_output(fifo)
    write_atomically(fifo, b"new")
    assert os.read(reader, 9) == b"new" and fifo.is_fifo()
    os.close(reader)


def test_dev_stdout_appends_to_a_log(tmp_path):
    (log := tmp_path / "log").write_text("old ")
    code = "from causalcli.io.files import replacing\nwith replacing('/dev/stdout') as file: file.write(b'new')"
    with log.open("ab") as stdout:
        subprocess.run([sys.executable, "-c", code], stdout=stdout, check=True)
    assert log.read_text() == "old new"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *[(name, "also an input") for name in ("data", "soft", "hard")],
        ("absent/out", "no folder"),
        ("data/out", "no folder"),
        (".", "is a folder"),
        ("{group}/out", "only in the file's name"),
        ("n" * 300, "too long"),
    ],
)
def test_hopeless_outputs_are_refused(tmp_path, name, cause):
    (data := tmp_path / "data").touch()
    (tmp_path / "soft").symlink_to(data)
    (tmp_path / "hard").hardlink_to(data)
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / name, [tmp_path / "missing", data])


@pytest.mark.parametrize("template", ["{group}", "g-{group}.json"])
def test_groups_stay_in_the_folder_and_apart(tmp_path, template):
    values = ["..", ".", "", "../x", "/x", "a/b", "a%2Fb", "a_b", "a b", "N", "n", 1, "1", None, "\0", "é" * 300]
    paths = group_paths(tmp_path / template, [{"site": value} for value in [*values, "é" * 301]])
    for path in paths:
        write_atomically(path, b"")
    assert len({file.name.lower() for file in tmp_path.iterdir()}) == len(paths)


def test_plain_groups_keep_their_names():
    paths = group_paths("{group}.dot", [{"site": "Zürich-2"}, {"site": 2.5}])
    assert [path.name for path in paths] == ["Zürich-2.dot", "2.5.dot"]
