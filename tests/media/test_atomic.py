"""What every written result promises about its input, its permissions and its date."""

import os
import stat

import pytest

from varlide.errors import VarlideError
from varlide.media.atomic import Origin, atomic_path, remove_leftovers, result_path

IN_2019 = 1_560_000_000_123_456_789


@pytest.fixture
def source(tmp_path):
    before = os.umask(0o022)
    path = tmp_path / "in.txt"
    path.write_text("the original")
    os.utime(path, ns=(IN_2019, IN_2019))
    yield path
    os.umask(before)


def write(target, *sources, **options):
    with result_path(target, [Origin.of(source) for source in sources], **options) as partial:
        partial.write_text("the result")
        while_written = stat.S_IMODE(partial.stat().st_mode)
    assert while_written & 0o077 == target.stat().st_mode & 0o077
    return target.stat()


@pytest.mark.parametrize(
    ("mode", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o444), (0o777, 0o644)]
)
def test_a_result_is_no_more_accessible_than_its_input_or_the_umask(source, tmp_path, mode, expected):
    source.chmod(mode)
    assert stat.S_IMODE(write(tmp_path / "out.txt", source).st_mode) == expected


def test_the_most_private_of_several_inputs_decides(source, tmp_path):
    private = tmp_path / "private.txt"
    private.touch(0o600)
    result = write(tmp_path / "out.txt", source, private)
    assert (stat.S_IMODE(result.st_mode), result.st_mtime_ns) == (0o600, IN_2019)


def test_another_group_does_not_inherit_the_inputs_groups_rights(source, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    source.chmod(0o640)
    fields = list(source.stat())
    fields[stat.ST_GID] += 1
    monkeypatch.setattr(os, "chown", refuse)
    with result_path(tmp_path / "out.txt", [Origin(source, os.stat_result(fields))], strip_metadata=True):
        pass
    assert stat.S_IMODE((tmp_path / "out.txt").stat().st_mode) == 0o600


def test_the_date_is_kept_unless_metadata_is_stripped(source, tmp_path):
    assert write(tmp_path / "kept.txt", source).st_mtime_ns == IN_2019
    assert write(tmp_path / "bare.txt", source, strip_metadata=True).st_mtime > 1.7e9


@pytest.mark.parametrize("name", ["in.txt", "soft.txt", "hard.txt"])
def test_an_input_is_never_the_result(source, tmp_path, name):
    (tmp_path / "soft.txt").symlink_to(source)
    (tmp_path / "hard.txt").hardlink_to(source)
    with pytest.raises(VarlideError, match="would overwrite an input"):
        write(tmp_path / name, source)
    assert source.read_text() == "the original"


def test_a_file_that_is_being_written_is_no_leftover(tmp_path):
    with atomic_path(tmp_path / "a.txt") as partial:
        partial.write_text("whole")
        remove_leftovers(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "whole")]
