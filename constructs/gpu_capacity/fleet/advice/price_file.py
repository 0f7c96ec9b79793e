"""A user's own prices, from a file."""

import dataclasses
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from pathlib import Path

from gpu_capacity.catalogue import Catalogue, Price
from gpu_capacity.config.document import Document
from gpu_capacity.fleet.advice.sheet import read_days, read_rows
from gpu_capacity_runtime.settings import read, values
from gpu_capacity_runtime.settings.reader import field_name

_COLUMNS = {
    "instance_type": ("type",),
    "option": ("purchase option",),
    "usd_per_hour": ("price", "usd", "usd per instance hour"),
    "as_of": ("date",),
    "region": ("regions",),
}


def read_prices(path: Path, today: date) -> Catalogue:
    """A CSV file of prices, or YAML or JSON shaped like a config's `catalogue`. A whole config will do."""
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return _read_sheet(path, today)
    document = Document.read(path)
    keys = document.data if isinstance(document.data, Mapping) else ()
    return document.settings(Catalogue, *[key for key in keys if field_name(key) == "catalogue"][:1])


def _read_sheet(path: Path, today: date) -> Catalogue:
    rows = read_rows(path, _COLUMNS, required=("instance_type", "option", "usd_per_hour"))
    dated = [row for row in rows if row.cells["as_of"]]
    days = dict(zip((row.line for row in dated), read_days(dated, "as_of"), strict=True))
    prices: dict[Price, tuple[int, Price]] = {}
    for row in rows:
        given = {
            "instance_type": row.cells["instance_type"],
            "option": row.cells["option"],
            "usd_per_hour": row.number("usd_per_hour", values.dollars),
            "as_of": days.get(row.line, today),
            "regions": row.cells["region"].split(),
        }
        price = read(Price, given, place=f"{path}:{row.line}")
        line, first = prices.setdefault(dataclasses.replace(price, usd_per_hour=Decimal()), (row.line, price))
        if first != price:
            raise row.error(f"gives another price for the same thing as line {line}. Keep one.")
    return Catalogue(prices=tuple(price for _, price in prices.values()))
