"""The report as one HTML page, with no script and nothing to fetch."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from html import escape
from importlib import resources

from gpu_capacity.config.review import Table
from gpu_capacity_cli.rehearsal import tables
from gpu_capacity_rehearsal.report import Report, Row
from gpu_capacity_runtime.wording import counted, usd

_META = """
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
_MOST_TICKS = 12
_MARGIN_PERCENT = 1
_LEGEND = {
    "block": "block",
    "extension": "extension",
    "training-plan": "training plan",
    "missed": "missed slot",
    "open": "not bought yet",
    "dry-run": "dry run",
}


class _Html(str):
    """Markup. Any other text is escaped on its way into an element."""


def _tag(name: str, *children: object, **attributes: str) -> _Html:
    spelled = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return _Html(f"<{name}{spelled}>{_joined(children)}</{name}>")


def _joined(parts: Iterable[object]) -> str:
    return "".join(
        part if isinstance(part, _Html) else escape(str(part)) for part in parts if part is not None
    )


def render(report: Report, title: str, flags: Sequence[str]) -> str:
    under = f" Rehearsed with {' '.join(flags)}." if flags else ""
    body = _tag(
        "main",
        _tag("h1", f"Rehearsal of {title}"),
        _tag("p", f"{tables.summary(report)}{under}", class_="quiet"),
        *(_tag("p", warning, class_="warning") for warning in report.warnings),
        _tag("div", *_figures(report), class_="figures"),
        _calendar(report),
        _spend(report),
        *(_table(table) for table in tables.tables(report) if table.title != tables.SPEND),
        _timeline(report),
    )
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = _tag("head", _Html(_META), _tag("title", f"Rehearsal of {title}"), _tag("style", _Html(style)))
    return f"<!doctype html>\n{_tag('html', head, _tag('body', body), lang='en')}\n"


def _section(title: str, *children: object) -> _Html:
    return _tag("section", _tag("h2", title), *children)


def _coverage(slots: Iterable[Row]) -> str | None:
    states = collections.Counter(slot["state"] for slot in slots)
    due = states["covered"] + states["missed"] + states["open"]
    return f"{states['covered']} of {due}" if due else None


def _figures(report: Report) -> Iterator[_Html]:
    completed = sum(job["outcome"] == "completed" for job in report.jobs)
    buys = report.slots or report.purchases
    for label, value in {
        "spent": usd(report.spent_usd) if buys else None,
        "slots covered": _coverage(report.slots),
        "purchases": len(report.purchases) if buys else None,
        "jobs completed": f"{completed} of {len(report.jobs)}" if report.jobs else None,
        "alerts": len(report.alerts),
        "failed runs": len(report.failures) or None,
    }.items():
        if value is not None:
            yield _tag("div", _tag("strong", value), _tag("span", label))


class _Scale:
    """Places moments across the calendar's width."""

    def __init__(self, report: Report) -> None:
        self._first_day = datetime.fromisoformat(report.start).replace(hour=0, minute=0, second=0)
        last = max(report.end, *(row["end"] for row in (*report.slots, *report.purchases)))
        self._length = datetime.fromisoformat(last) - self._first_day

    def percent(self, moment: str) -> float:
        share = (datetime.fromisoformat(moment) - self._first_day) / self._length
        return _MARGIN_PERCENT + (100 - 2 * _MARGIN_PERCENT) * share

    def at(self, moment: str) -> str:
        return f"left:{self.percent(moment):.2f}%"

    def span(self, row: Row) -> str:
        return f"{self.at(row['start'])};width:{self.percent(row['end']) - self.percent(row['start']):.2f}%"

    def ticks(self) -> Iterator[datetime]:
        """Days, or Mondays."""
        days = self._length.days
        step = 1 if days <= _MOST_TICKS else 7 * -(-days // (7 * _MOST_TICKS))
        first = 0 if step == 1 else -self._first_day.weekday() % 7
        return (self._first_day + timedelta(days=day) for day in range(first, days - step // 2, step))


def _calendar(report: Report) -> _Html | None:
    if not report.slots and not report.purchases:
        return None
    scale = _Scale(report)
    lanes = collections.defaultdict[tuple[str, str], tuple[list[Row], list[Row]]](lambda: ([], []))
    for side, rows in enumerate((report.slots, report.purchases)):
        for row in rows:
            lanes[row["buyer"], row["booking"]][side].append(row)
    grid = [_tag("i", class_="tick", style=scale.at(day.isoformat())) for day in scale.ticks()]
    grid.append(_tag("i", class_="after", style=scale.at(report.end), title="After the rehearsal's end"))
    days = (_tag("span", f"{day.day} {day:%b}", style=scale.at(day.isoformat())) for day in scale.ticks())
    rows_drawn = [_lane("", "", days, "axis")]
    several_buyers = len({buyer for buyer, _ in lanes}) > 1
    for (buyer, booking), (slots, purchases) in lanes.items():
        covered = _coverage(slots)
        about = _about(slots or purchases, covered)
        name = f"{buyer}/{booking}" if several_buyers else booking
        rows_drawn.append(_lane(name, about, [*grid, *_bars(scale, slots, purchases)]))
    if report.alerts:
        marks = (
            _tag("i", class_="alert", style=scale.at(alert["at"]), title=alert["message"])
            for alert in report.alerts
        )
        rows_drawn.append(_lane("", counted(len(report.alerts), "alert"), [*grid, *marks], "short"))
    used = {slot["state"] for slot in report.slots} | {purchase["kind"] for purchase in report.purchases}
    legend = [
        _tag("span", _tag("i", class_=f"key {key}"), text) for key, text in _LEGEND.items() if key in used
    ]
    if report.purchases:
        legend.append(_tag("span", _tag("i", class_="key bought"), "moment of purchase"))
    calendar = _tag("div", _tag("div", *rows_drawn, class_="calendar"), class_="wide")
    return _section("Calendar and coverage", calendar, _tag("p", *legend, class_="legend"))


def _about(rows: list[Row], covered: str | None) -> str:
    return tables.instances(rows[0]) + (f", {covered} covered" if covered else "")


def _lane(name: str, about: str, marks: Iterable[_Html], kind: str = "") -> _Html:
    label = _tag("div", _tag("b", name), _tag("small", about), class_="label")
    return _tag("div", label, _tag("div", *marks, class_="track"), class_=f"lane {kind}".strip())


def _bars(scale: _Scale, slots: list[Row], purchases: list[Row]) -> Iterator[_Html]:
    for slot in slots:
        if slot["state"] != "covered":
            title = f"{_dates(slot)}: {_LEGEND[slot['state']]}"
            yield _tag("span", class_=f"bar {slot['state']}", style=scale.span(slot), title=title)
    for row in purchases:
        fee = tables.money(row["usd"])
        title = f"{_dates(row)}: {tables.instances(row)} in {row['region']} for {fee}"
        label = _tag("span", usd(Decimal(row["usd"]).quantize(Decimal(1))))
        yield _tag("span", label, class_=f"bar {row['kind']}", style=scale.span(row), title=title)
        bought = f"Bought {tables.moment(row['purchased_at'])} UTC. {title}"
        yield _tag("i", class_="bought", style=scale.at(row["purchased_at"]), title=bought)


def _dates(row: Row) -> str:
    return f"{tables.moment(row['start'])} to {tables.moment(row['end'])} UTC"


def _spend(report: Report) -> _Html | None:
    if not report.months:
        return None
    lanes = []
    for month in report.months:
        spent, budget = Decimal(month["usd"]), Decimal(month["budget_usd"])
        kind = "over" if spent > budget else "within"
        meter = _tag("i", class_=kind, style=f"width:{min(100, 100 * spent / budget):.2f}%")
        label = _tag("div", _tag("b", month["month"]), _tag("small", month["buyer"]), class_="label")
        figures = _tag("div", _tag("b", usd(spent)), f" of {usd(budget)}", class_="amount")
        lanes.append(_tag("div", label, _tag("div", meter, class_="meter"), figures, class_="month"))
    return _section(tables.SPEND, *lanes)


def _table(table: Table) -> _Html:
    head = _tag("tr", *(_tag("th", column) for column in table.columns))
    rows = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in table.rows)
    return _section(table.title, _tag("div", _tag("table", head, *rows), class_="wide"))


def _timeline(report: Report) -> _Html | None:
    rows = [
        _tag(
            "tr",
            _tag("td", tables.moment(entry["at"])),
            _tag("td", entry["event"]),
            _tag("td", entry["message"]),
            class_="told" if entry["alert"] else "",
        )
        for entry in tables.timeline(report)
    ]
    if not rows:
        return None
    note = _tag("p", "Times are UTC. Marked rows were sent to people as alerts.", class_="quiet")
    return _section("Timeline", note, _tag("div", _tag("table", *rows, class_="timeline"), class_="wide"))
