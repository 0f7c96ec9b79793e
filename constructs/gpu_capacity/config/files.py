"""Text and JSON files as editors, shells and spreadsheets save them."""

import codecs
import json
import math
import re
from pathlib import Path
from typing import Any

from gpu_capacity_runtime.settings import InputError

MOST_BYTES = 2_000_000
MOST_DEPTH = 40

JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENTS = re.compile(rf"({JSON_STRING})|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_TRAILING_COMMAS = re.compile(rf"({JSON_STRING})|,(?=\s*+[}}\]])")
_STRUCTURE = re.compile(rf"({JSON_STRING})(\s*+:)?|[\[\]{{}}]")


def read_text(path: Path, *, most_bytes: int = MOST_BYTES) -> str:
    """The file's text with plain newlines, from UTF-8, UTF-16 (as PowerShell writes) or Windows-1252."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > most_bytes:
        raise InputError(f"{path}: is larger than {most_bytes:,} bytes. Check that it is the right file.")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if utf16 else ("utf-8-sig", "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path}: is not a text file. Save it as UTF-8 text.")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def parse_json(text: str, place: str) -> Any:
    """JSON, with the comments and trailing commas that people add to it. A repeated key is an error."""
    for extras in (_COMMENTS, _TRAILING_COMMAS):
        # Blank them out, so that line and column numbers stay true.
        text = extras.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    if not text.strip():
        raise InputError(f"{place}: is empty. It must hold JSON.")
    _check_structure(text, place)
    try:
        return json.loads(text, parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        near = text[error.pos :].split("\n", 1)[0][:40]
        raise InputError(
            f"{place}:{error.lineno}: is not valid JSON: {error.msg} at column {error.colno}, near {near!r}."
        ) from None
    except ValueError as error:
        raise InputError(f"{place}: is not valid JSON: {error}.") from None


def _finite(typed: str) -> float:
    if not math.isfinite(number := float(typed)):
        raise ValueError(f"{typed[:40]} is not a number that JSON can carry. Put it in quotes")
    return number


def _check_structure(text: str, place: str) -> None:
    open_keys: list[set[str]] = []
    for found in _STRUCTURE.finditer(text):
        fault = None
        if found[0] in "[{":
            open_keys.append(set())
            if len(open_keys) > MOST_DEPTH:
                fault = f"is nested more than {MOST_DEPTH} levels deep. Check the brackets."
        elif found[0] in "]}":
            del open_keys[-1:]
        elif found[2] and open_keys:
            if found[1] in open_keys[-1]:
                fault = f"the key {found[1]} appears twice. Keep one of them."
            open_keys[-1].add(found[1])
        if fault:
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(f"{place}:{line}: {fault}")
