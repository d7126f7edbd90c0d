"""The fixtures' hits and visits, worked out from their text without the binary or SQL."""

import gzip
import re
from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from binary import LOGS

LINE = re.compile(r'(\S+) - - \[(.+?)\] "(.*?)" (\d+) (\d+) "(.*?)" "(.*?)" ([\d.]+)')
BOTS = ["Googlebot", "bingbot", "GPTBot", "UptimeRobot", "curl", "python-requests"]
ASSET = re.compile(r"\.(css|js|png|jpg|svg|ico|webp|avif|woff2|txt|xml|json|rss|webmanifest)$")
RENDERED = re.compile(r"\.(css|js|png|jpg|svg|ico|webp|avif|woff2)$")
GAP = timedelta(minutes=30)


class Hit(NamedTuple):
    time: datetime
    url: str
    referer: str
    user: tuple
    method: str
    status: int
    size: int
    latency_ms: float
    bot: str | None

    @property
    def path(self):
        return self.url.split("?")[0]

    @property
    def is_pageview(self):
        served = self.method == "GET" and (self.status // 100 == 2 or self.status == 304)
        return served and not self.bot and not ASSET.search(self.path)


class Visit(NamedTuple):
    start: datetime
    seconds: float
    landing: Hit
    pageviews: int
    is_person: bool
    hits: list


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.items()


def parse(line):
    """A hit, or the reason why the line is none."""
    match = LINE.fullmatch(line)
    if not match:
        return "malformed line"
    client, stamp, request, status, size, referer, agent, seconds = match.groups()
    if int(status) > 599:
        return "status outside 100..=599"
    if request == "-":
        return "empty url"
    method, url, _ = request.split()
    time = datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S +0000")
    bot = next((name for name in BOTS if name in agent), None)
    latency = float(seconds) * 1000
    return Hit(time, url, referer, (client, agent), method, int(status), int(size), latency, bot)


def read():
    hits, rejects = [], []
    for log in LOGS:
        text = gzip.decompress(log.read_bytes()) if log.suffix == ".gz" else log.read_bytes()
        for line in text.decode().splitlines():
            parsed = parse(line)
            if isinstance(parsed, Hit):
                hits.append(parsed)
            else:
                rejects.append((parsed, line.strip()))
    return sorted(hits, key=lambda hit: hit[:3]), rejects


def split(hits):
    sessions = []
    for _, own in grouped(hits, lambda hit: hit.user):
        for before, hit in zip([None, *own], own, strict=False):
            if before is None or hit.time - before.time > GAP:
                sessions.append([])
            sessions[-1].append(hit)
    return sessions


HITS, REJECTS = read()
SESSIONS = split(HITS)
VISITS = [
    Visit(
        hits[0].time,
        (hits[-1].time - hits[0].time).total_seconds(),
        pages[0],
        len(pages),
        any(RENDERED.search(hit.path) and hit.status in (200, 304) for hit in hits),
        hits,
    )
    for hits in SESSIONS
    if (pages := [hit for hit in hits if hit.is_pageview])
]
