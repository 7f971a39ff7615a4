"""Bytes in any encoding, as blocks of UTF-8 that end at a line's end."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import IO

from spectrarec.errors import InputError

type Opener = Callable[[], AbstractContextManager[IO[bytes]]]

BLOCK_BYTES = 1 << 24
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
# Nearly any bytes are valid Windows-1252, so it is believed only if these read no better. They
# cannot be told from each other by a few ids, so they must be named.
_RIVALS = ["cp932", "cp949", "gb18030", "cp1251"]
_MARGIN = 0.02
_LINES_OF_EVIDENCE = 50


class Text:
    def __init__(self, opener: Opener, encoding: str | None) -> None:
        self._open = opener
        self.encoding = encoding  # if not given, it is found at the first byte that is not ASCII

    def blocks(self) -> Iterator[bytes]:
        """With \\n for every kind of line end, and without byte-order marks."""
        rest = b""
        for block, ended in self._utf8():
            end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -2)) + 1
            if end and not ended:
                yield _with_plain_line_ends(b"".join([rest, memoryview(block)[:end]]))
                rest = block[end:]
            else:
                rest += block
        if rest:
            yield _with_plain_line_ends(rest).removesuffix(b"\n") + b"\n"

    def _utf8(self) -> Iterator[tuple[bytes, bool]]:
        """Each block, and whether it is the last."""
        decoder = None
        with self._open() as stream:
            while block := stream.read(BLOCK_BYTES):
                ended = len(block) < BLOCK_BYTES
                if self.encoding is None and block.isascii():
                    yield block, ended
                    continue
                if self.encoding is None:
                    block += stream.readline()  # so that it does not end inside a character
                    self.encoding = _encoding_of(block)
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    text = decoder.decode(block, final=ended)
                    yield text.replace("\ufeff", "").encode(), ended
                except UnicodeError:
                    raise _not_in(self.encoding) from None


def _encoding_of(block: bytes) -> str:
    from charset_normalizer import from_bytes  # few files need it, and a service never does

    # In mostly ASCII text, any encoding looks right, so only the other lines are evidence.
    lines = [
        *islice((line for line in io.BytesIO(block) if not line.isascii()), _LINES_OF_EVIDENCE)
    ]
    if from_bytes(lines[0], cp_isolation=["utf_8"], threshold=9):
        lines = lines[:1]  # a damaged line further on must not make it another encoding
    evidence = block[: min(len(block), 4096) // 4 * 4] if b"\0" in block[:8] else b"".join(lines)
    found = from_bytes(evidence, cp_isolation=[*_ENCODINGS, *_RIVALS], threshold=9)
    chaos = {name: match.chaos for match in found for name in match.could_be_from_charset}
    for name in _ENCODINGS:
        if name in chaos and (name != "cp1252" or chaos[name] <= min(chaos.values()) + _MARGIN):
            return name
    raise _not_in("UTF-8, UTF-16 or Western European Windows-1252")


def _not_in(encoding: str) -> InputError:
    return InputError(f"It is not text in {encoding}. Name its encoding with --encoding.")


def _with_plain_line_ends(block: bytes) -> bytes:
    if b"\r" not in block:
        return block
    block = block.replace(b"\r\n", b"\n")
    return re.sub(rb"\r+\n?", b"\n", block) if b"\r" in block else block
