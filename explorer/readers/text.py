"""Read a text file however an editor or a spreadsheet saved it."""

import codecs
from pathlib import Path

from explorer.errors import InputError

# UTF-32 comes first, as its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_text(path: Path | str, *, max_bytes: int) -> str:
    """The file's text, with no byte-order mark and with "\\n" ending its lines."""
    return decoded(read_bytes(Path(path), max_bytes), path)


def decoded(data: bytes, path: Path | str) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path}: this is a workbook or an archive, not text; save a table as CSV")
    try:
        text = _decode(data)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not valid text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file; save it as UTF-8 text")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if path.is_dir():
            raise InputError(f"{path}: this is a folder; name a file")
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes; is it the right file?")
    return data


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    # UTF-16 with no mark shows as a zero in every other byte.
    start = data[:200]
    for zeros, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2:
            return data.decode(encoding)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        # What Windows programs write by default. It agrees with ASCII, so keys and numbers are safe.
        return data.decode("cp1252")
