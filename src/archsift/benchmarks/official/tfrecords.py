"""TFRecord framing and protocol buffers: just enough to read NAS-Bench-101."""

import itertools
import struct
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c

from archsift.errors import InputError

MAX_RECORD_BYTES = 2**20
"""Far above the benchmark's records, and low enough that a damaged length takes no memory."""
_MASK_DELTA = 0xA282EAD8  # fixed by the TFRecord format
_VARINT, _FIXED_64, _LENGTH_DELIMITED = 0, 1, 2  # the wire types of protocol buffers
_HEADER, _CHECK, _DOUBLE = struct.Struct("<QI"), struct.Struct("<I"), struct.Struct("<d")


def masked_crc(data: bytes) -> int:
    """The checksum that a TFRecord file keeps: CRC-32C, rotated and offset."""
    crc = google_crc32c.value(data)
    rotated = crc >> 15 | crc << 17
    return (rotated + _MASK_DELTA) & 0xFFFFFFFF


def read_records(file: IO[bytes]) -> Iterator[bytes]:
    """Each record's payload. A file that is cut off or corrupt raises `InputError`."""
    for number in itertools.count(1):
        if not (header := file.read(_HEADER.size)):
            return
        length, check = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        if len(header) == _HEADER.size and (
            check != masked_crc(header[:8]) or length > MAX_RECORD_BYTES
        ):
            raise InputError(
                f"record {number:,} has a corrupt header, or this is no TFRecord file."
            )
        payload, check = file.read(min(length, MAX_RECORD_BYTES)), file.read(_CHECK.size)
        if len(check) < _CHECK.size:
            raise InputError(f"the file is cut off in record {number:,}.")
        if _CHECK.unpack(check)[0] != masked_crc(payload):
            raise InputError(f"record {number:,} is corrupt: its checksum is wrong.")
        yield payload


def read_fields(message: bytes) -> dict[int, Any]:
    """Each field's last value by its number, read without a schema: an int, a double or bytes.

    A malformed message raises `ValueError`, and one that is cut off `IndexError` or `struct.error`.
    """
    fields: dict[int, Any] = {}
    place = 0
    while place < len(message):
        tag, place = _varint(message, place)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == _FIXED_64:
            (fields[number],) = _DOUBLE.unpack_from(message, place)
            place += _DOUBLE.size
        elif wire_type == _VARINT:
            fields[number], place = _varint(message, place)
        elif wire_type == _LENGTH_DELIMITED:
            length, place = _varint(message, place)
            fields[number] = message[place : place + length]
            place += length
        else:
            raise ValueError(f"unexpected wire type {wire_type}")
    return fields


def _varint(data: bytes, place: int) -> tuple[int, int]:
    """The number at `place`, and the place after it. A byte holds 7 bits, and a flag for more."""
    if data[place] < 128:
        return data[place], place + 1
    value = 0
    for index, byte in enumerate(data[place : place + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, place + index + 1
    raise ValueError("a number does not end")
