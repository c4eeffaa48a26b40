"""The tags that music players put before, between and after streams of any format."""

from typing import IO

from rgdask.corpus.readers.excerpts import bytes_at

_APE_HEADER = 0x20  # the flag that tells a tag's header from its footer


def after_tags(file: IO[bytes], position: int) -> int:
    while True:
        head = bytes_at(file, position, 32)
        if head.startswith((b"ID3\2", b"ID3\3", b"ID3\4")) and len(head) >= 10:
            length = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
            position += length + (20 if head[5] & 0x10 else 10)
        elif head.startswith(b"APETAGEX") and len(head) == 32:
            position += 32 + (int.from_bytes(head[12:16], "little") if head[23] & _APE_HEADER else 0)
        elif head.startswith(b"TAG"):
            position += 128
        else:
            return position
