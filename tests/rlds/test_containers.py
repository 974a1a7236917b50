"""TFRecord framing and the protobuf lists inside it."""

import struct

import google_crc32c
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlds_by_hand as rlds
from demoreel.formats.rlds import tfrecord
from demoreel.formats.rlds.example import BytesList, Example, FloatList, IntList
from demoreel.formats.rlds.tfrecord import MalformedError
from demoreel.storage.source_file import SourceFile


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("records"), iter(range(10**6))

    def stored(data):
        path = folder / str(next(names))
        path.write_bytes(data)
        return SourceFile.find(path)

    return stored


def example_of(stored, payload):
    return Example(stored(payload), tfrecord.Record(0, len(payload)))


def test_the_checksum_matches_tensorflows_vectors(stored):
    assert tfrecord.masked(google_crc32c.value(b"123456789")) == 0xC78AB0E5
    file = stored(bytes.fromhex("0000000000000000 29039807 d8ea82a2"))
    assert tfrecord.scan(file, 5) == ([(12, 0)], None)
    tfrecord.verify(file, tfrecord.Record(12, 0))


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)), st.data())
def test_any_run_of_integers_is_read(stored, numbers, data):
    values = example_of(stored, rlds.example({"k": np.array(numbers, np.int64)})).values(
        "k", IntList
    )
    start = data.draw(st.integers(0, len(numbers)))
    stop = data.draw(st.integers(start, len(numbers)))
    assert len(values) == len(numbers)
    assert values.read(start, stop).tolist() == numbers[start:stop]


def test_integers_are_found_across_chunks(stored):
    numbers = np.random.default_rng(0).integers(-200, 70_000, 90_000)
    values = example_of(stored, rlds.example({"k": numbers})).values("k", IntList)
    for start, stop in [(0, 90_000), (20_000, 70_000), (89_999, 90_000)]:
        np.testing.assert_array_equal(values.read(start, stop), numbers[start:stop])


@given(st.lists(st.binary(max_size=700)))
def test_any_list_of_strings_is_read(stored, items):
    assert list(example_of(stored, rlds.example({"k": items})).values("k", BytesList)) == items


def test_unpacked_lists_and_either_order_in_an_entry(stored):
    floats = rlds.delimited(2, b"".join(b"\x0d" + struct.pack("<f", x) for x in (1.5, -2)))
    integers = rlds.delimited(3, b"".join(b"\x08" + rlds.varint(x) for x in (300, -1)))
    entries = [
        rlds.delimited(2, floats) + rlds.delimited(1, b"f"),
        rlds.delimited(1, b"i") + rlds.delimited(2, integers),
    ]
    example = example_of(stored, rlds.delimited(1, b"".join(rlds.delimited(1, e) for e in entries)))
    assert example.values("f", FloatList).read(0, 2).tolist() == [1.5, -2]
    assert example.values("i", IntList).read(0, 2).tolist() == [300, -1]


def test_every_changed_byte_of_a_payload_parses_or_is_called_malformed(stored):
    sound = rlds.example({"f": np.ones(3), "i": np.array([300, -1]), "b": [b"ab", b""]})
    refused = 0
    for offset in range(len(sound)):
        for byte in (0x00, 0x07, 0x7F, 0xFF):
            try:
                example = example_of(stored, sound[:offset] + bytes([byte]) + sound[offset + 1 :])
                list(example.values("b", BytesList))
                for values in (example.values("f", FloatList), example.values("i", IntList)):
                    assert len(values.read(0, len(values))) == len(values)
            except MalformedError:
                refused += 1
    assert refused > len(sound)
