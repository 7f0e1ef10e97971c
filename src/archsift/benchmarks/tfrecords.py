"""TFRecord framing and protocol buffers: just enough to read NAS-Bench-101."""

import itertools
import struct
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c

from archsift.errors import InputError

MAX_RECORD_BYTES = 2**20
_HEADER, _CHECK, _DOUBLE = struct.Struct("<QI"), struct.Struct("<I"), struct.Struct("<d")


def masked_crc(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_records(file: IO[bytes]) -> Iterator[bytes]:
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
    """Each field's last value: a whole number, a double, or bytes."""
    fields: dict[int, Any] = {}
    place = 0
    while place < len(message):
        tag, place = _varint(message, place)
        if tag & 7 == 1:
            fields[tag >> 3], place = _DOUBLE.unpack_from(message, place)[0], place + 8
        elif tag & 7 == 0:
            fields[tag >> 3], place = _varint(message, place)
        elif tag & 7 == 2:
            length, place = _varint(message, place)
            fields[tag >> 3], place = message[place : place + length], place + length
        else:
            raise ValueError(f"unexpected wire type {tag & 7}")
    return fields


def _varint(data: bytes, place: int) -> tuple[int, int]:
    if data[place] < 128:
        return data[place], place + 1
    value = 0
    for index, byte in enumerate(data[place : place + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, place + index + 1
    raise ValueError("a number does not end")
