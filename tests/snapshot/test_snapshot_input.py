import gzip
import os
import pickle
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from snapshot_maker import MIB, keep, main, save, snapshot, train

from unleak._record.codec import decode, encode
from unleak._record.errors import UnleakError
from unleak._report.model import Report
from unleak._snapshot import diagnose_snapshot
from unleak._snapshot.parse import LARGEST_FILE
from unleak._snapshot.unpickle import Refused, unpickle


def small_snapshot():
    gpu = train(6, keep(MIB), layers=1)
    gpu.fail(MIB, main(30), 0)
    return snapshot(gpu)


def refusal(path):
    with pytest.raises(UnleakError) as caught:
        diagnose_snapshot(path)
    message = str(caught.value)
    assert str(path) in message
    assert "\n" not in message
    return message


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", range(6))
def test_a_global_is_refused_and_never_run(tmp_path, protocol):
    content = {"segments": [], "extra": MakesAFolder(tmp_path / "ran")}
    message = refusal(save(tmp_path, content, protocol))
    assert ("names a Python global" if protocol >= 2 else "is not a CUDA") in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_binary_protocol_is_read(tmp_path, protocol):
    assert diagnose_snapshot(save(tmp_path, small_snapshot(), protocol)).verdict == "leak"


def test_a_file_cut_anywhere_is_called_cut_off(tmp_path):
    whole = pickle.dumps(small_snapshot())
    for length in [*range(1, 300), *range(300, len(whole), 97), len(whole) - 1]:
        assert "is cut off" in refusal(save(tmp_path, whole[:length]))


def test_an_oversize_file_is_refused_unread(tmp_path):
    path = save(tmp_path, small_snapshot())
    os.truncate(path, LARGEST_FILE + 1)
    assert "is over 1 GiB" in refusal(path)


def test_missing_files_and_folders_are_refused(tmp_path):
    assert "cannot read" in refusal(tmp_path / "absent.pickle")
    assert "is not a file" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04rest", "torch.save"),
        (gzip.compress(b"x", mtime=0), "unpack it first"),
        (b"<html>", "is not a CUDA memory snapshot"),
        ({"weights": [1.0]}, "no 'segments'"),
        ({"segments": 3}, "'segments' is not a list"),
        ({"segments": [{"address": 0, "total_size": -1, "blocks": []}]}, "'total_size'"),
        ({"segments": [], "device_traces": [[{"action": "alloc", "size": 1}]]}, "'addr'"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, content, cause):
    assert cause in refusal(save(tmp_path, content))


ENTRY = {"action": "alloc", "addr": 0, "size": 1}
BLOCK = {"size": 512, "state": "inactive"}
COSTLY = {
    "huge memo index": b"\x80\x04]r\xff\xff\xff\x7f.",
    "huge string length": b"\x80\x04X\xff\xff\xff\x7fabc.",
    "huge bytearray": b"\x80\x05\x96" + (1 << 40).to_bytes(8, "little") + b".",
    "huge integer": b"\x80\x04\x8b\x00\x00\x10\x00" + b"\x01" * MIB + b".",
    "deep tuple as a key": b"\x80\x04})" + b"\x85" * MIB + b"Ns.",
    "doubling tuple as a key": b"\x80\x04})\x94"
    + b"".join(b"h%c\x86\x94" % level for level in range(100))
    + b"Ns.",
    "colliding keys": pickle.dumps({n * (2**61 - 1): 0 for n in range(300)}),
    "flood of dicts": b"\x80\x04]" + (b"(" + b"}" * 1000 + b"e") * 2000 + b".",
    "flood of marks": b"\x80\x04" + b"(" * (2 * MIB),
    "flood of values": b"\x80\x04" + b"N" * (2 * MIB),
    "shared traces": pickle.dumps({"segments": [], "device_traces": [[ENTRY] * 20_000] * 200}),
    "shared blocks": pickle.dumps(
        [{"address": 0, "total_size": 0, "blocks": [BLOCK] * 20_000}] * 20_000
    ),
    "countless devices": pickle.dumps({"segments": [], "device_traces": [[]] * 20_000}),
}


@pytest.mark.parametrize("name", COSTLY)
def test_costly_pickles_are_refused_in_little_memory(tmp_path, name):
    path = save(tmp_path, COSTLY[name])
    tracemalloc.start()
    try:
        refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 8 * MIB
    finally:
        tracemalloc.stop()


def test_memory_grows_linearly_with_the_trace(tmp_path):
    def cost(steps):
        path = save(tmp_path, snapshot(train(steps, keep(MIB), layers=2)))
        tracemalloc.start()
        try:
            assert diagnose_snapshot(path).steps == steps
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert cost(160) < 5 * cost(40)


PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False)
    | st.text(),
    lambda inner: (
        st.lists(inner) | st.lists(inner, max_size=5).map(tuple) | st.dictionaries(st.text(), inner)
    ),
    max_leaves=20,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(PLAIN, st.integers(2, 5))
def test_plain_data_reads_as_pickle_reads_it(value, protocol):
    assert unpickle(pickle.dumps([value, value], protocol)) == [value, value]


def test_random_opcodes_are_read_or_refused():
    chance, outcomes = random.Random(0), set()
    for _ in range(5000):
        body = bytes(
            chance.choices(b"]})(aesut\x85\x86\x94hjqK\x8c\x00\x01N", k=chance.randint(1, 9))
        )
        try:
            unpickle(b"\x80\x04" + body + b".")
            outcomes.add("read")
        except Refused:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def with_damaged_bytes(chance):
    content = bytearray(pickle.dumps(small_snapshot()))
    for _ in range(chance.randint(1, 3)):
        content[chance.randrange(len(content))] = chance.randrange(256)
    return bytes(content)


def with_damaged_values(chance):
    whole = pickle.loads(pickle.dumps(small_snapshot()))
    for _ in range(chance.randint(1, 4)):
        parent, key, node = None, None, whole
        while isinstance(node, (dict, list)) and node and (parent is None or chance.random() < 0.9):
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
            parent, node = node, node[key]
        parent[key] = chance.choice([None, 0, -1, 2**47, 2**90, 1.5, "oom", "alloc", [], {}, whole])
    return whole


@pytest.mark.parametrize("damage", [with_damaged_bytes, with_damaged_values])
def test_damaged_snapshots_give_a_valid_report_or_one_line(tmp_path, damage):
    chance, outcomes = random.Random(0), set()
    for _ in range(int(os.environ.get("UNLEAK_FUZZ_ROUNDS", 200))):
        try:
            report = diagnose_snapshot(save(tmp_path, damage(chance)))
        except UnleakError as error:
            assert "\n" not in str(error)
            outcomes.add("refused")
        else:
            assert decode(Report, encode(report)) == report
            outcomes.add("read")
    assert outcomes == {"read", "refused"}
