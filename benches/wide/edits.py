"""Cases that time a backlog of edits to loaded entities."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice

import orjson
from meter import Result, require
from space import EVENTS, Bench, Space, check_event, new_space
from workloads import Workload

import topics
from topics import Json, in_batches

SHOWN = "projection.shown"


def measure(make: Callable[[Bench], Workload], bench: Bench, request_ids: bool = False) -> Result:
    work = make(bench)
    with new_space(bench) as space:
        if work.shown:
            space.follow(SHOWN)
        space.apply(work.rules)
        space.send(in_batches(work.facts.items(), work.load_batch))
        result = space.time(work.edits(bench.scaled(work.patches)), request_ids)
        space.kill()

        check_events(work, newest(space, EVENTS))
        if work.shown:
            found, expected = newest(space, SHOWN), work.shown()
            for key in found.keys() | expected.keys():
                require(f"the projection of {key}", found.get(key), expected.get(key))
        if request_ids:
            check_receipts(space, result.count)
    return result


def newest(space: Space, consumer: str) -> dict[str, Json]:
    return {key: orjson.loads(value) for key, value in dict(space.records(consumer, {})).items() if value is not None}


def check_events(work: Workload, events: dict[str, Json]) -> None:
    require("the entities whose event is missing or unexpected", events.keys() ^ work.facts.keys(), set())
    answers = work.answers()
    for entity, fields in work.facts.items():
        check_event(events[entity], fields, answers.get(entity, {}))


def check_receipts(space: Space, count: int) -> None:
    """Each request has one, with a transaction of its own."""
    with closing(topics.reader(space.bench.brokers, f"{space.name}.receipts", {"0": 0})) as consumer:
        # The first is that of the rules.
        receipts = [orjson.loads(it.value() or b"") for it in islice(topics.records(consumer), 1, count + 1)]
    missing = {f"request-{number + 1}" for number in range(count)} - {it["requestId"] for it in receipts}
    require("the requests with no receipt", missing, set())
    for tx, receipt in enumerate(receipts, space.head - count + 1):
        require(receipt["requestId"], (receipt["status"], receipt["tx"]), ("committed", tx))
