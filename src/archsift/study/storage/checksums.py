"""An event's text with a checksum in front, since SQLite does not notice a changed digit."""

import zlib

_OPENING = b'{"crc": "'
_FIELD = _OPENING + b'%08x", '
_FIELD_BYTES = len(_FIELD % 0)


def sealed(text: bytes) -> bytes:
    """The JSON object `text`, with its CRC-32 as a further, first field."""
    return _FIELD % zlib.crc32(text) + text[1:]


def unsealed(stored: bytes) -> bytes:
    """Undo `sealed`. An event that was stored without a checksum passes as it is.

    Raises:
        ValueError: If the text does not match its checksum.
    """
    if not stored.startswith(_OPENING):
        return stored
    text = b"{" + stored[_FIELD_BYTES:]
    if sealed(text) != stored:
        raise ValueError("The event does not match its checksum.")
    return text
