"""Decodes a reply's text in the charset that it declares."""

import codecs
import re
from contextlib import suppress

_PARAMETER = re.compile(r""";\s*charset\s*=\s*["']?([^\s;"']+)""", re.IGNORECASE)
# The web reads each of these as a superset, and so servers send that superset under the name.
_SUPERSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


class Charset:
    def __init__(self, content_type: str, edition: int) -> None:
        declared = _PARAMETER.search(content_type)
        self.label = declared[1] if declared else "utf-8"
        try:
            name = codecs.lookup(self.label).name
            self._codec: str | None = _SUPERSETS.get(name, name)
            # This refuses a codec that is not for text.
            b"text".decode(self._codec or "", "replace")
        except (LookupError, ValueError):
            self._codec = None
        self._edition = edition

    @property
    def is_wide(self) -> bool:
        """Whether a line feed is more than one byte."""
        return self._codec is not None and self._codec.startswith(("utf-16", "utf-32"))

    def decode(self, data: bytes | bytearray) -> str:
        """From edition 2 on, raises `UnicodeError` if the charset is unknown and the bytes are not UTF-8."""
        if self._codec is None:
            return data.decode(errors="replace" if self._edition == 1 else "strict")
        # Many servers declare some default charset and send UTF-8, which edition 1 has always read correctly. Text in a
        # wide or 7-bit charset can be valid UTF-8 too, and its NUL or escape bytes give it away.
        is_as_declared = (self.is_wide or self._codec.startswith("iso2022")) and (0 in data or 0x1B in data)
        if self._edition == 1 and not is_as_declared:
            with suppress(UnicodeError):
                return data.decode()
        return data.decode(self._codec, "replace")
