import os
import stat

import pytest

from longplay import LongplayError
from longplay.datasets.files.output import check_target, replacing


@pytest.fixture
def part(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "log [1]" / "day=1" / "part.csv").parent.mkdir(parents=True)
    path.write_text("user,item\n")
    (tmp_path / "latest").mkdir()
    (tmp_path / "latest" / "link.csv").symlink_to(path)
    return path


@pytest.mark.parametrize(
    "source",
    [".", "log [1]", "log [1]/day=1/part.csv", "log*/*/*.csv", "**/p*.csv", "log*", "latest"],
)
def test_no_part_of_an_input_may_be_overwritten(part, source):
    with pytest.raises(LongplayError, match="would overwrite the input"):
        check_target(part, None, source)


def test_a_file_that_is_not_read_may_be(part):
    assert check_target(part, "log*/*/*.parquet", "other", "a," * 5000, ["ids"]) is None


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(LongplayError, match="a device or a pipe"):
        check_target(tmp_path / "pipe")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_replaced_file_keeps_its_permissions_but_not_its_time(part, mode):
    part.chmod(mode)
    os.utime(part, (0, 0))
    with replacing(part) as scratch:
        scratch.write_text("new")
        assert not scratch.stat().st_mode & 0o077
    assert (part.read_text(), stat.S_IMODE(part.stat().st_mode)) == ("new", mode)
    assert part.stat().st_mtime > 0
