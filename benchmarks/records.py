"""Writes records in the format of NAS-Bench-101's official file, for tests and timings."""

import base64
import hashlib
import json
import struct

from archsift.benchmarks.official.tfrecords import masked_crc


def framed(payload):
    length = struct.pack("<Q", len(payload))
    return b"".join(part + struct.pack("<I", masked_crc(part)) for part in (length, payload))


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def record(matrix, ops, parameters, seconds, valid, test, epochs=108):
    message = b""
    for share in (0, 0.5, 1):
        doubles = (share * value for value in (epochs, seconds, 1, valid, test))
        entry = b"".join(struct.pack("<Bd", 8 * field + 1, v) for field, v in enumerate(doubles, 1))
        entry += b"\x32\x28" + b"/checkpoints/model.ckpt".ljust(40, b"0")
        message += b"\x0a" + varint(len(entry)) + entry
    message += b"\x10" + varint(parameters) + struct.pack("<Bd", 0x19, seconds)
    digits, names = "".join(str(bit) for row in matrix for bit in row), ",".join(ops)
    digest = hashlib.md5(f"{digits}{names}".encode()).hexdigest()
    row = [digest, epochs, digits, names, base64.b64encode(message).decode()]
    return framed(json.dumps(row).encode())
