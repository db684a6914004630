import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from longplay import LongplayError
from longplay.storage import model_file as storage

ARRAYS = {"a": np.arange(6.0).reshape(2, 3).T, "empty": np.empty(0, np.int32)}


def test_round_trip(tmp_path):
    storage.write_file(tmp_path / "m", {"x": "é"}, ARRAYS)
    record, arrays = storage.read_file(tmp_path / "m")
    assert record == {"x": "é"}
    np.testing.assert_equal(arrays, ARRAYS)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path_factory, where, cut):
    path = tmp_path_factory.mktemp("damage") / "m"
    storage.write_file(path, {"x": 1}, ARRAYS)
    data = bytearray(path.read_bytes())
    place = int(where * len(data))
    data[place] ^= 4
    path.write_bytes(data[:place] if cut else data)
    try:
        np.testing.assert_equal(storage.read_file(path), ({"x": 1}, ARRAYS))
    except LongplayError as error:
        assert str(path) in str(error)


def test_foreign_and_newer_files_are_named_as_such(tmp_path, monkeypatch):
    safetensors.numpy.save_file({"w": np.ones(2)}, tmp_path / "foreign")
    with pytest.raises(LongplayError, match="not a longplay model"):
        storage.read_file(tmp_path / "foreign")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        storage.write_file(tmp_path / "newer", {}, ARRAYS)
    with pytest.raises(LongplayError, match="Upgrade longplay"):
        storage.read_file(tmp_path / "newer")


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    storage.write_file(tmp_path / "m", {"x": 1}, ARRAYS)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(LongplayError, match="No space left"):
        storage.write_file(tmp_path / "m", {"x": 2}, ARRAYS)
    assert storage.read_file(tmp_path / "m")[0] == {"x": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
