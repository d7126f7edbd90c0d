"""Decides which stages to run on which splits, from the tasks' reports."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from .stages import Java, Json, Stages
from .storage import Output, Refusal, Source

SPLIT_BYTES, LEAST_SPLIT_BYTES = 128 << 20, 1 << 20
PARTITION_BYTES, MOST_PARTITIONS = 256 << 20, 2000
# About how much is read in the time of opening a file.
OPEN_BYTES = 64 << 10
USER_TASKS_PER_PERIOD_TASK = 16
MOST_SAMPLED = 2048


class Job:
    """Plans the stages, and notes in `outcome` what there is to say."""

    def __init__(self, job: Json, stages: Stages, outcome: Json) -> None:
        self.job, self.stages, self.outcome = job, stages, outcome

    def cores(self) -> int:
        return int(self.stages.context.defaultParallelism)

    def fail(self, source: Source, cause: str) -> None:
        self.outcome["failures"].append(
            f"cannot read {source.name}: {cause}; none of it was counted, so see that every "
            "executor can read it whole, and run again"
        )

    def survey(self, sources: list[Source]) -> list[Source]:
        """The access logs among the sources, with their outlines."""
        items = [
            source.item(size=source.size, is_recent=source.is_recent, is_named=source.is_named)
            for source in sources
        ]
        share = min(1000, -(-len(items) // self.cores())) or 1
        tasks = [items[at : at + share] for at in range(0, len(items), share)]
        logs = []
        for source, report in zip(sources, self.stages.ask("survey", tasks), strict=True):
            if "failure" in report:
                self.fail(source, report["failure"])
            elif foreign := report["found"]["foreign"]:
                self.outcome["warnings"].append(f"{source.name} is not an access log; {foreign}")
            else:
                source.outline = report["found"]
                self.outcome["pending"] += source.outline["is_pending"]
                logs.append(source)
        if sources and not logs and not self.outcome["failures"]:
            raise Refusal(
                "none of the sources is an access log; check the paths, or see why with "
                "sessionize inspect and describe the format with --log-format"
            )
        return logs

    def digests(self, wanted: list[tuple[Source, int | None]]) -> list[Any]:
        reports = self.stages.ask("digest", [[log.item(limit=limit)] for log, limit in wanted])
        return [report.get("found") for report in reports]

    def without_copies(self, logs: list[Source]) -> list[Source]:
        """Of logs with the same first lines, drops those that are another, or begin the longest."""
        family = families(logs)
        sizes = Counter(family.values())
        alike = [log for log in logs if sizes[family[log.location]] > 1]
        hashed = zip(alike, self.digests([(log, None) for log in alike]), strict=True)
        # A damaged log is left for the fold to report. Of copies, a run keeps a compressed one.
        ranked = sorted(
            ((log, tuple(digest)) for log, digest in hashed if digest),
            key=lambda pair: (-pair[1][0], pair[0].outline["end"] is not None),
        )
        copies, seen, shorter = set(), set(), []
        longest: dict[str, Source] = {}
        for log, digest in ranked:
            other = longest.setdefault(family[log.location], log)
            if digest in seen:
                copies.add(log.location)
            elif other is not log:
                shorter.append((log, digest, other))
            seen.add(digest)
        beginnings = self.digests([(other, digest[0]) for _, digest, other in shorter])
        for (log, digest, _), beginning in zip(shorter, beginnings, strict=True):
            if beginning == list(digest):
                copies.add(log.location)
                self.outcome["old_copies"].append(log.name)
        return [log for log in logs if log.location not in copies]

    def fold(self, logs: list[Source], place: Json) -> tuple[Java, Json, list[Json]]:
        """The shuffled partials, the orders for their merge, and the hits that were written."""
        total, cores = sum(log.text_bytes() for log in logs), self.cores()
        rounds = max(1, -(-total // (SPLIT_BYTES * cores)))
        size = self.job["split_size"] or max(LEAST_SPLIT_BYTES, -(-total // (rounds * cores)))
        wanted = max(cores, min(-(-total // PARTITION_BYTES), MOST_PARTITIONS))
        partitions = self.job["partitions"] or -(-wanted // cores) * cores
        # Lines cannot be taken back out of partials, so a setback means folding again.
        while True:
            splits = [split for at, log in enumerate(logs) for split in cut(log, at + 1, size)]
            tasks = pack(splits, size)
            shuffle, reports = self.stages.deal_and_run({"fold": place}, tasks, partitions)
            pairs = groupby(zip(splits, reports, strict=False), lambda pair: pair[0]["source_id"])
            read = [(logs[number - 1], list(group)) for number, group in pairs]
            usable = [log for log, group in read if self.is_whole(log, group)]
            misread = [(log, group) for log, group in read if guessed_wrong(group)]
            if len(usable) == len(logs) and not misread:
                break
            if not usable:
                raise Refusal("no source could be read, so no table was written")
            self.find_headers(misread)
            logs = usable
        shares = reports[len(splits) :]
        self.outcome["counts"] = add_counts([share["folded"] for share in shares])
        self.job["folded"] = {**self.outcome["counts"], "sample": []}
        sources = [count_lines(log, group) for log, group in read]
        orders = {"tasks": partitions, "sources": sources}
        return shuffle, orders, [share["written"] for share in shares]

    def is_whole(self, log: Source, read: list[tuple[Json, Json]]) -> bool:
        failures = [report["failure"] for _, report in read if "failure" in report]
        if failures:
            self.fail(log, failures[0])
        return not failures

    def find_headers(self, misread: list[tuple[Source, list[tuple[Json, Json]]]]) -> None:
        tasks = [[split for split, _ in read] for _, read in misread]
        reports = iter(self.stages.ask("headers", tasks))
        for (log, _), splits in zip(misread, tasks, strict=True):
            if log.headers:
                raise Refusal(f"{log.name} kept changing while it was read; run again")
            for split in splits:
                log.headers[split["piece"]["end"]] = (
                    next(reports).get("found", {}).get("header", [])
                )

    def write(self, logs: list[Source], output: Output) -> None:
        logs = self.without_copies([log for log in logs if not log.outline["is_empty"]])
        place = {"staging": output.attempts}
        partials, orders, hits = self.fold(logs, place)
        tasks = orders["tasks"]
        period_tasks = -(-tasks // USER_TASKS_PER_PERIOD_TASK)
        periods, users = self.stages.run({"users": orders | place}, partials, tasks, period_tasks)
        written = users + hits + self.stages.run({"periods": place}, periods, period_tasks, 0)[1]
        output.publish(written)
        totals = [share["totals"] for share in written]
        self.outcome["totals"] = {name: sum(share[name] for share in totals) for name in totals[0]}


def families(logs: list[Source]) -> dict[str, str]:
    """By location, a name that logs share if one's first lines begin the other's."""
    family: dict[str, str] = {}
    head = None
    for log in sorted(logs, key=lambda log: log.outline["lead"], reverse=True):
        lead = log.outline["lead"]
        if head is None or head.outline["lead"][: len(lead)] != lead:
            head = log
        family[log.location] = head.location
    return family


def cut(log: Source, source_id: int, size: int) -> Iterator[Json]:
    """A plain log's splits of at most `size`; any other log is one."""
    length = log.text_bytes()
    for start in range(0, length, size) if log.outline["is_plain"] else [0]:
        end = min(start + size, length) if log.outline["is_plain"] else None
        yield log.item(
            source_id=source_id,
            piece={"start": start, "end": end},
            header=log.headers.get(start, log.outline["header"]) if start else [],
            weight=max(OPEN_BYTES, (end or length) - start),
        )


def pack(splits: list[Json], size: int) -> list[list[Json]]:
    """Tasks of about `size`; at least one, so that even no lines make tables."""
    tasks: list[list[Json]] = [[]]
    weight = 0
    for split in splits:
        if weight and weight + split["weight"] // 2 >= size:
            tasks.append([])
            weight = 0
        tasks[-1].append(split)
        weight += split["weight"]
    return tasks


def guessed_wrong(read: list[tuple[Json, Json]]) -> bool:
    """Whether a split was parsed under another header than the one before it left in force."""
    return all("found" in report for _, report in read) and any(
        read[at - 1][1]["found"]["header"] != read[at][0]["header"] for at in range(1, len(read))
    )


def count_lines(log: Source, read: list[tuple[Json, Json]]) -> Json:
    splits, lines = [], 0
    for split, report in read:
        # A line that starts exactly at a cut belongs to the split before.
        start = split["piece"]["start"]
        splits.append((start + 1 if start else 0, lines))
        lines += report["found"]["lines"]
    return {"id": read[0][0]["source_id"], "name": log.name, "splits": splits}


def add_counts(tasks: list[Json]) -> Json:
    times = [time for task in tasks for time in task["span"] or []]
    return {
        "span": [min(times), max(times)] if times else None,
        "accepted": sum(task["accepted"] for task in tasks),
        "skipped": sum(task["skipped"] for task in tasks),
        "rejected": sum((Counter(task["rejected"]) for task in tasks), Counter()),
        "sample": max((task["sample"] for task in tasks), key=len),
        "evidence": add_evidence([task["evidence"] for task in tasks]),
    }


def add_evidence(tasks: list[Json]) -> Json:
    """Counts add up. A sample keeps its least entries, and the binary cuts it to size."""
    return {
        name: sorted({tuple(entry) for task in tasks for entry in task[name]})[:MOST_SAMPLED]
        if isinstance(first, list)
        else sum(task[name] for task in tasks)
        for name, first in tasks[0].items()
    }
