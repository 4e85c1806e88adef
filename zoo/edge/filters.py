"""Which events the collector's page and its download are about. All of it is in the address."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from urllib.parse import parse_qs, urlencode
from zoneinfo import ZoneInfo

from zoo.errors import ZooError, suggest

PERIODS = {"1": "24 hours", "7": "7 days", "30": "30 days", "all": "All time"}
NAMED = "device", "place", "label"
KEYS = (*NAMED, "days", "from", "to", "hours", "tz")
AHEAD_S = 120  # Clocks differ by this much without being wrong.


@dataclass(frozen=True)
class Filters:
    """Events that start from `since` and before `until`, in seconds since 1970, in one of the `hours` of the day."""

    given: Mapping[str, list[str]]
    zone: tzinfo
    since: float
    until: float
    hours: frozenset[int]

    def value(self, key: str) -> str:
        return self.given.get(key, [""])[-1]

    def admits(self, row: Any) -> bool:
        return all(row[key] in self.given[key] for key in NAMED if key in self.given)

    def query(self, **changes: str | None) -> str:
        """As a part of an address. A change to None takes a filter away."""
        return urlencode({key: own for key, own in {**self.given, **changes}.items() if own}, doseq=True)


def _midnight(written: str, zone: tzinfo, days_later: int) -> float:
    try:
        return datetime.combine(date.fromisoformat(written) + timedelta(days_later), time(), zone).timestamp()
    except (ValueError, OverflowError):
        raise ZooError(f"'{written}' is not a date such as 2026-05-17.") from None


def _hours(written: str) -> frozenset[int]:
    found = re.fullmatch(r"\s*([0-9]{1,2})(?::00)?\s*[-–]\s*([0-9]{1,2})(?::00)?\s*", written)
    if not found or max(int(found[1]), int(found[2])) > 24:
        raise ZooError(f"'{written}' is not a stretch of the day in whole hours, such as 22-6.")
    first, last = int(found[1]), int(found[2])
    return frozenset(hour % 24 for hour in range(first, last + 24 * (last <= first)))


def read_filters(query: str, now: float) -> Filters:
    """Events that are dated in the future are left out, unless `to` reaches there."""
    given = parse_qs(query)
    for key in given.keys() - set(KEYS):
        raise ZooError(f"There is no filter '{key}'. {suggest(key, KEYS)}")
    last = {key: values[-1] for key, values in given.items()}
    try:
        zone = ZoneInfo(last["tz"]) if "tz" in last else UTC
    except (KeyError, ValueError, OSError):
        raise ZooError(f"'{last['tz']}' is not a time zone such as Europe/Oslo.") from None
    if not re.fullmatch(r"all|[0-9]{1,4}", days := last.get("days", "all")):
        raise ZooError(f"days is a number or all, not '{days}'.")
    since = 0 if days == "all" else (now - 86_400 * int(days)) // 3600 * 3600
    since = _midnight(last["from"], zone, 0) if "from" in last else since
    until = _midnight(last["to"], zone, 1) if "to" in last else now + AHEAD_S
    if "to" in last and until <= since:
        raise ZooError("The period ends before it starts.")
    return Filters(given, zone, since, until, _hours(last.get("hours", "0-24")))
