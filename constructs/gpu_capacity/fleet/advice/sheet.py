"""A table in a CSV file, as spreadsheets in any locale save it."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

from gpu_capacity.config.files import read_text
from gpu_capacity_runtime.settings import InputError, values

T = TypeVar("T")

MOST_BYTES = 10_000_000
_MOST_ROWS_ABOVE_THE_HEADER = 50
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_SERIAL_DAY_ZERO = date(1899, 12, 30)
_DECIMAL_COMMA = re.compile(r"(\D*)(\d{1,3}(?:[.'\s]\d{3})+|\d+),(\d+\D*)")
_NOT_DATA = re.compile(r"(?i)# |(grand |sub)?total\b|sum\b")
_SHORT_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?", re.ASCII)


@dataclass(frozen=True)
class Row:
    place: str
    line: int
    cells: Mapping[str, str]
    separator: str

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}:{self.line}: {message}")

    def read(self, column: str, parse: Callable[[str], T]) -> T:
        if not self.cells[column]:
            raise self.error(f"{column}: is empty. Fill it in.")
        try:
            return parse(self.cells[column])
        except ValueError as error:
            raise self.error(f"{column}: {error}") from None

    def number(self, column: str, parse: Callable[[str], T]) -> T:
        return self.read(column, lambda typed: parse(_with_a_point(typed[:200], self.separator)))


def read_rows(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> list[Row]:
    """The rows under the header. `columns` gives the other names that each column may go by."""
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: is a workbook. Save the sheet as CSV.")
    text = read_text(path, most_bytes=MOST_BYTES)
    names = {_folded(name): column for column, others in columns.items() for name in (column, *others)}
    for separator in ",;\t|":
        records = _records(path, text, separator)
        for line, header in records:
            if line > _MOST_ROWS_ABOVE_THE_HEADER:
                break
            found = [names.get(_folded(cell)) for cell in header]
            if set(required) <= set(found):
                # A column under its own name outranks one that might stand in for it: `date` beside `day`.
                exact = [
                    c if c and _folded(c) == _folded(h) else None for c, h in zip(found, header, strict=True)
                ]
                found = [own or (None if c in exact else c) for c, own in zip(found, exact, strict=True)]
                _check_header(f"{path}:{line}", header, found, columns)
                return list(_rows(path, records, header, found, columns, separator))
    raise InputError(
        f"{path}: has no header row with the columns {', '.join(required)}. Add one above the data."
    )


def read_days(rows: Sequence[Row], column: str) -> list[date]:
    """A column of dates. The column as a whole decides whether 03/04/2027 is in March or in April."""
    typed = [values.without_midnight(row.cells[column]) for row in rows]
    short = {at: found for at, cell in enumerate(typed) if (found := _SHORT_DATE.fullmatch(cell))}
    settled = dict(zip(short, _in_one_order([rows[at] for at in short], list(short.values())), strict=True))
    return [settled.get(at) or row.read(column, _day) for at, row in enumerate(rows)]


def _folded(name: str) -> str:
    return re.sub(r"\([^()]*\)|[^a-z0-9]", "", name[:200].lower())


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for record in reader:
            # ="0412" and '0412 are how spreadsheets mark a cell as text.
            cells = [re.sub(r"^=\"(.*)\"$|^'", r"\1", cell.strip().strip("\ufeff\u200b")) for cell in record]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: is not valid CSV: {error}. Check the quotes.") from None


def _check_header(
    place: str, header: Sequence[str], found: Sequence[str | None], columns: Mapping[str, Sequence[str]]
) -> None:
    for column in columns:
        if found.count(column) > 1:
            raise InputError(f"{place}: has more than one column for '{column}'. Keep one.")
        for name, known in zip(header, found, strict=True):
            if column not in found and not known and _folded(name)[:5] == _folded(column)[:5]:
                raise InputError(
                    f"{place}: is {values.shown(name)} the column '{column}'? Rename it either way."
                )


def _rows(
    path: Path,
    records: Iterator[tuple[int, list[str]]],
    header: Sequence[str],
    found: Sequence[str | None],
    columns: Mapping[str, Sequence[str]],
    separator: str,
) -> Iterator[Row]:
    for line, record in records:
        cells = {column: cell for column, cell in zip(found, record, strict=False) if column}
        # Judged by the first of our columns, so that a note beside a date never hides its row.
        label = cells.get(next(iter(columns))) or next(filter(None, record))
        if record == header or _NOT_DATA.match(label):
            continue
        if any(record[len(header) :]):
            raise InputError(
                f"{path}:{line}: has more cells than the header. Quote any value with {separator!r} in it."
            )
        yield Row(str(path), line, dict.fromkeys(columns, "") | cells, separator)


def _with_a_point(typed: str, separator: str) -> str:
    """1.200,5 and 1.2005E+03 as 1200.5. A file's separator hints at which marks its numbers may use."""
    doubtful = {",": "", ";": ".,"}.get(separator, ",")
    if (found := re.fullmatch(r"\D*[1-9]\d{0,2}([.,])\d{3}\D*", typed)) and found[1] in doubtful:
        raise ValueError(
            f"{values.shown(typed)} could have thousands or decimals. "
            "Leave out the thousands separator, or add a decimal place."
        )
    if re.fullmatch(r"\d([.,]\d+)?[Ee][+-]?\d\d?", typed, re.ASCII):
        return f"{Decimal(typed.replace(',', '.')).normalize():f}"
    if not found and (parts := _DECIMAL_COMMA.fullmatch(typed)):
        return f"{parts[1]}{re.sub('[^0-9]', '', parts[2])}.{parts[3]}"
    return typed


def _day(typed: str) -> date:
    if serial := re.fullmatch(r"([3-9]\d{4})(\.0+)?", typed, re.ASCII):
        return values.day(_SERIAL_DAY_ZERO + timedelta(int(serial[1])))
    return values.day(re.sub(r"^(\d\d?-[A-Za-z]{3}-|[A-Za-z]+ \d\d?, )(\d\d)$", r"\g<1>20\2", typed))


def _in_one_order(rows: Sequence[Row], dates: Sequence[re.Match[str]]) -> list[date]:
    """Dates like 03/04/27, all read day first, month first or year first."""
    readings: dict[tuple[int, ...], list[date]] = {(4, 3, 1): []}
    if not all(found[2] == "." and len(found[4]) == 4 for found in dates):  # 03.04.2027 is always day first
        readings |= {(4, 1, 3): [], (1, 3, 4): []}
    for row, found in zip(rows, dates, strict=True):
        for order in list(readings):
            year, month, day = (int(found[group]) for group in order)
            try:
                readings[order].append(values.day(date(year + 2000 if year < 100 else year, month, day)))
            except ValueError:
                del readings[order]
        if not readings:
            raise row.error(f"'{found[0]}' is not a date, or not written like those above. Use YYYY-MM-DD.")
    different = list({tuple(reading): reading for reading in readings.values()}.values())
    # Up to twelve rows could be the days of one month, or one day of each month.
    daily = [days for days in different if (max(days) - min(days)).days < len(days) > 12] if dates else []
    if len(different) == 1 or len(daily) == 1:
        return (daily or different)[0]
    at = next(at for at, (one, other) in enumerate(zip(*different[:2], strict=True)) if one != other)
    raise rows[at].error(
        f"'{dates[at][0]}' could be {different[0][at]} or {different[1][at]}, and no other row settles it. "
        "Write the dates as YYYY-MM-DD."
    )
