import errno
import subprocess
import sys

import pytest

from pgvi.data.output import check_output, written_whole
from pgvi.errors import InputError


@pytest.mark.parametrize("accident", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_accident_while_writing_leaves_the_old_file(tmp_path, accident):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(type(accident)) as raised, written_whole(path) as partial:
        partial.write_text("half")
        raise accident
    assert getattr(raised.value, "filename", str(path)) == str(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_process_killed_while_writing_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    program = (
        "import os, sys; from pgvi.data.output import written_whole\n"
        "with written_whole(sys.argv[1]) as partial: partial.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 9
    assert path.read_text() == "old"


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    path, link = tmp_path / "private.csv", tmp_path / "link.csv"
    path.touch(mode=0o600)
    link.symlink_to(path)
    with written_whole(link) as partial:
        partial.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_bad_place_for_an_output_is_refused(tmp_path):
    data = tmp_path / "data.csv"
    data.touch()
    (tmp_path / "link.csv").symlink_to(data)
    faults = {"link.csv": "an input", ".": "a folder", "data.csv/out.csv": "not a folder"}
    for name, message in faults.items():
        with pytest.raises(InputError, match=message):
            check_output(tmp_path / name, keep=[data])
    assert check_output(tmp_path / "new/folder/out.csv").name == "out.csv"
