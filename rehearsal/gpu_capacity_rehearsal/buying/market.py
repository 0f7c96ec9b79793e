"""What is on offer and what a purchase does, for blocks and training plans alike."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

from gpu_capacity.catalogue import Catalogue, builtin_catalogue
from gpu_capacity_rehearsal.buying.books import Books, Deal, Holding, Sale, SaleKind, Segment
from gpu_capacity_rehearsal.buying.conditions import Conditions
from gpu_capacity_rehearsal.buying.zones import Zone, zones_of

DAY = timedelta(days=1)
HORIZON = timedelta(weeks=8)
SOONEST_START = timedelta(minutes=30)
OFFER_LIFE = timedelta(hours=1)  # AWS says that offerings expire, not when
_LONGEST_PAYMENT = timedelta(hours=12)
_ULTRASERVER_MEMBER = "p6e-gb200.36xlarge"


@dataclass(frozen=True)
class Request:
    """One search. For UltraServers, `instance_type` and `count` are the UltraServers'."""

    region: str
    instance_type: str
    count: int
    length: timedelta
    earliest_start: datetime | None = None
    latest_end: datetime | None = None
    all_zones: bool = False

    @property
    def is_plan(self) -> bool:
        return self.instance_type.startswith("ml.")

    @property
    def is_ultraserver(self) -> bool:
        return _is_ultraserver(self.instance_type)


@dataclass(frozen=True, kw_only=True)
class Offer(Deal):
    id: str
    expires_at: datetime
    currency: str = "USD"
    ultraserver_type: str | None = None
    ultraserver_count: int | None = None
    targets: tuple[str, ...] = ()
    extends: Holding | None = None


def _is_ultraserver(sold_as: str) -> bool:
    return sold_as.removeprefix("ml.").startswith("u-")


def is_sold_length(hours: int) -> bool:
    days, rest = divmod(hours, 24)
    return not rest and (1 <= days <= 14 or (days % 7 == 0 and 14 < days <= 182))


def length_of(segments: Sequence[Segment]) -> timedelta:
    return sum((segment.end - segment.start for segment in segments), timedelta())


def hours_and_minutes(segments: Sequence[Segment]) -> tuple[int, int]:
    return divmod(length_of(segments) // timedelta(minutes=1), 60)


def changeover_on(day: datetime) -> datetime:
    """Every block and plan ends at 11:30 UTC."""
    return day.replace(hour=11, minute=30, second=0, microsecond=0)


def next_changeover(moment: datetime) -> datetime:
    today = changeover_on(moment)
    return today if today >= moment else today + DAY


@dataclass
class Market:
    books: Books
    now: Callable[[], datetime]
    conditions: Conditions = field(default_factory=Conditions)
    catalogue: Catalogue = field(default_factory=builtin_catalogue)
    wanted_zone_ids: dict[str, set[str]] = field(default_factory=dict)
    """By type, zones that have capacity besides each region's first."""
    unlisted_prices: dict[str, Decimal] = field(default_factory=dict)
    """Hourly prices of types that the catalogue lacks."""
    replay: Callable[[Request], list[Offer]] | None = None
    """A saved reply, which then is the whole market."""
    _offers: dict[tuple[str, str], Offer] = field(default_factory=dict)

    def search(self, request: Request, targets: Sequence[str] = ()) -> list[Offer]:
        if not self.conditions.has_capacity(request.instance_type, request.region):
            return []
        found = self.replay(request) if self.replay else self._fresh_offers(request)
        if targets:
            found = [replace(offer, targets=offer.targets or tuple(targets)) for offer in found]
        self._offers.update({(request.region, offer.id): offer for offer in found})
        return found

    def offer(self, region: str, id: str) -> Offer | None:
        return self._offers.get((region, id))

    def is_live(self, offer: Offer) -> bool:
        """An offering is never held: it may be gone before it expires."""
        sold_as = offer.ultraserver_type or offer.instance_type
        return self.now() < offer.expires_at and self.conditions.has_capacity(sold_as, offer.zone.region)

    def why_not_extendable(self, holding: Holding) -> str | None:
        now = self.now()
        if (state := holding.state(now)) not in ("active", "scheduled"):
            return f"it is {state}"
        if any(sale.payment(now) == "pending" for sale in holding.extensions):
            return "it has an extension that is not paid yet"
        if not timedelta(hours=1) <= holding.end(now) - now <= 57 * DAY:
            return "it must have from 1 hour to 57 days left"
        return None

    def search_extension(self, holding: Holding, length: timedelta) -> list[Offer]:
        sold_as = holding.ultraserver_type or holding.instance_type
        price = self._hourly_price(sold_as, holding.region)
        available = self.conditions.can_extend() and self.conditions.has_capacity(sold_as, holding.region)
        if self.replay or price is None or not available:
            return []
        end = holding.end(self.now())
        segments = (Segment(holding.segments[-1].zone, end, end + length),)
        id = self.books.new_id("tpeo" if sold_as.startswith("ml.") else "cbe")
        if self.conditions.repeats_offering_id():
            same = (
                each for each in self._offers.values() if (each.extends, each.segments) == (holding, segments)
            )
            id = next((each.id for each in same), id)
        offer = Offer(
            id=id,
            instance_type=holding.instance_type,
            instance_count=holding.count,
            segments=segments,
            usd=self._fee(price * holding.count / self._instances_in(sold_as), segments),
            expires_at=self.now() + OFFER_LIFE,
            ultraserver_type=holding.ultraserver_type,
            ultraserver_count=holding.count // self._instances_in(sold_as),
            extends=holding,
        )
        self._offers[holding.region, offer.id] = offer
        return [offer]

    def sell(self, kind: SaleKind, offer: Offer, resource_ids: Sequence[str], tags: dict[str, str]) -> Sale:
        """Bill the offer, however often it has been billed before."""
        now = self.now()
        last_moment = offer.start - timedelta(minutes=35 if offer.extends else 5)
        deadline = max(now, min(now + _LONGEST_PAYMENT, last_moment))
        paid_at = now + self.conditions.payment_time(kind)
        sale = Sale(
            kind=kind,
            offering_id=offer.id,
            resource_ids=tuple(resource_ids),
            instance_type=offer.ultraserver_type or offer.instance_type,
            instance_count=(offer.ultraserver_type and offer.ultraserver_count) or offer.instance_count,
            segments=offer.segments,
            usd=offer.usd,
            tags=dict(tags),
            placed_at=now,
            settles_at=min(paid_at, deadline),
            fails=self.conditions.payment_fails(kind) or paid_at > deadline,
        )
        self.books.sales.append(sale)
        return sale

    def extend(self, holding: Holding, offer: Offer, resource_id: str) -> Sale:
        """An offer bought a second time adds its length once more."""
        shift = holding.end(self.now()) - offer.start
        segment = Segment(offer.zone, offer.start + shift, offer.end + shift)
        sale = self.sell("extension", replace(offer, segments=(segment,)), [resource_id], holding.tags)
        holding.extensions.append(sale)
        self.books.changed(holding)
        return sale

    def read_time(self) -> datetime:
        """The moment whose purchases and payments one read shows."""
        return self.now() - self.conditions.read_lag()

    def _fresh_offers(self, request: Request) -> list[Offer]:
        price = self._hourly_price(request.instance_type, request.region)
        zones = self._zones_selling(request)
        if price is None or not zones:
            return []
        most = 3 if request.is_plan else 6
        spans = itertools.islice(self._spans(request), most)
        layouts: list[tuple[Segment, ...]] = [(Segment(zone, *span),) for span in spans for zone in zones]
        if layouts and request.length > DAY and self.conditions.offers_segments():
            layouts[:0] = self._split(layouts[0][0], request)
        return [self._offer(request, segments, price) for segments in layouts[:most]]

    def _offer(self, request: Request, segments: tuple[Segment, ...], price: Decimal) -> Offer:
        member = ("ml." if request.is_plan else "") + _ULTRASERVER_MEMBER
        discount = Decimal("0.9") if len(segments) > 1 else 1
        return Offer(
            id=self.books.new_id("tpo" if request.is_plan else "cb"),
            instance_type=member if request.is_ultraserver else request.instance_type,
            instance_count=request.count * self._instances_in(request.instance_type),
            segments=segments,
            usd=self._fee(price * request.count * discount, segments),
            expires_at=min(self.now() + OFFER_LIFE, segments[0].start),
            ultraserver_type=request.instance_type if request.is_ultraserver else None,
            ultraserver_count=request.count if request.is_ultraserver else None,
        )

    def _spans(self, request: Request) -> Iterator[tuple[datetime, datetime]]:
        """Soonest first: one that starts now and is too short, one too long, then exact ones each day."""
        now = self.now()
        soonest = (now + SOONEST_START).replace(second=0, microsecond=0) + timedelta(minutes=1)
        earliest = max(soonest, request.earliest_start or soonest)
        latest_end = request.latest_end or now + HORIZON + request.length
        start = next_changeover(earliest)
        if earliest == soonest != start:
            ends = (start + request.length - DAY, start + request.length)
            yield from ((soonest, end) for end in ends if soonest + timedelta(hours=1) <= end <= latest_end)
        while start <= now + HORIZON and start + request.length <= latest_end:
            yield start, start + request.length
            start += DAY

    def _split(self, whole: Segment, request: Request) -> list[tuple[Segment, ...]]:
        """A block moves to another zone half way; a plan pauses for a day."""
        middle = next_changeover(whole.start + (whole.end - whole.start) / 2)
        gap = DAY if request.is_plan else timedelta()
        if middle >= whole.end or (request.latest_end and whole.end + gap > request.latest_end):
            return []
        other = next(zone for zone in zones_of(request.region) if zone != whole.zone)
        second = Segment(whole.zone if request.is_plan else other, middle + gap, whole.end + gap)
        return [(Segment(whole.zone, whole.start, middle), second)]

    def _zones_selling(self, request: Request) -> list[Zone]:
        zones = zones_of(request.region)
        facts = self.catalogue.instance(request.instance_type)
        places = facts.block_places if facts and request.is_ultraserver else ()
        usual = [zone for zone in zones if zone.local_group in places] or zones[:1]
        wanted = self.wanted_zone_ids.get(request.instance_type, ())
        return [
            zone
            for zone in zones
            if (zone in usual or zone.id in wanted)
            and (not zone.local_group or request.all_zones or self.conditions.is_opted_in(zone.local_group))
        ]

    def _instances_in(self, sold_as: str) -> int:
        if not _is_ultraserver(sold_as):
            return 1
        facts = self.catalogue.instance(sold_as)
        return (facts and facts.ultraserver_instances) or 18

    def _hourly_price(self, instance_type: str, region: str) -> Decimal | None:
        listed = self.catalogue.price(instance_type, "capacity-block", region)
        return listed.usd_per_hour if listed else self.unlisted_prices.get(instance_type)

    def _fee(self, hourly: Decimal, segments: Sequence[Segment]) -> Decimal:
        minutes = length_of(segments) // timedelta(minutes=1)
        fee = hourly * self.conditions.price_factor() * minutes / 60
        return fee.quantize(Decimal("0.01"), ROUND_HALF_UP)
