"""Cases that time a command."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import orjson
import workloads
from edits import check_events
from meter import Meter, Result, require
from space import Bench, check_event, new_space

from topics import in_batches

ROUND_TRIPS = 9


def evaluate(bench: Bench) -> Result:
    """`settled eval` from start to exit, on one patch for each entity and then the edits."""
    work = workloads.rollup_sum(bench)
    with tempfile.TemporaryDirectory() as folder:
        rules, patches, events = (Path(folder, name) for name in ["rules.yaml", "patches.jsonl", "events.jsonl"])
        rules.write_text(work.rules)
        edits = bench.scaled(work.patches)
        with patches.open("wb") as file:
            file.writelines(orjson.dumps(patch) + b"\n" for patch in in_batches(work.facts.items(), 1))
            file.writelines(orjson.dumps(patch) + b"\n" for patch in work.edits(edits))
        with events.open("w") as file:
            command = [str(bench.binary), "eval", "--strict", "--rules", str(rules), str(patches)]
            process = subprocess.Popen(command, env=bench.env(), stdout=file)
        meter = Meter(process.pid, bench.profile)
        while meter.sample():
            time.sleep(0.005)
        result = meter.stop(len(work.facts) + edits, "patches")
        require("the exit status", process.wait(), 0)
        with events.open("rb") as file:
            check_events(work, {event["id"]: event for event in map(orjson.loads, file)})
    return result


def round_trip(bench: Bench) -> Result:
    """`settled patch --wait settled` from start to exit, one after another. The memory is the instance's."""
    work, seconds = workloads.calculate(bench), []
    with new_space(bench) as space:
        space.apply(work.rules)
        space.send(in_batches(work.facts.items()))
        meter = space.meter()
        for patch in work.edits(ROUND_TRIPS):
            since, started = space.offsets(), time.monotonic()
            receipt = orjson.loads(space.command("patch", "-", "--wait", "settled", stdin=orjson.dumps(patch).decode()))
            seconds.append(time.monotonic() - started)
            space.settle(1)
            require("the receipt", (receipt["status"], receipt["tx"]), ("committed", space.head))
            events = list(space.events(since))
            require("the entities with an event", [event["id"] for event in events], list(patch))
            check_event(events[0], work.facts[events[0]["id"]], work.answers()[events[0]["id"]])
        result = meter.stop(ROUND_TRIPS, "patches")
    result.seconds = sum(seconds)
    result.figure = f"median {statistics.median(seconds) * 1000:.0f} ms"
    return result
