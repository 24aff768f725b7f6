"""What a case measures, and how it fails."""

import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


class Failure(Exception):
    """A wrong answer, or none."""


def require(subject: str, found: object, expected: object) -> None:
    if found != expected:
        raise Failure(f"{subject} is {found!r:.300}, not {expected!r:.300}")


@dataclass
class Result:
    count: int
    unit: str
    seconds: float
    cpu_seconds: float
    peak_mib: float
    # Stands in place of the rate.
    figure: str = ""
    # The instance's --memory.
    budget_mib: int = 1024


def attach_perf(pid: int, profile: Path) -> subprocess.Popen[bytes]:
    """The process is held meanwhile, or perf would miss the threads that it starts."""
    command = ["perf", "record", "--quiet", "--no-buildid", "-e", "cpu-clock", "-F", "999", "-p", str(pid)]
    os.kill(pid, signal.SIGSTOP)
    perf = subprocess.Popen([*command, "-o", profile])
    time.sleep(0.5)
    os.kill(pid, signal.SIGCONT)
    return perf


class Meter:
    """Follows one process from now until `stop`. With a path, `perf` writes its profile there."""

    def __init__(self, pid: int, profile: Path | None) -> None:
        self.folder = Path(f"/proc/{pid}")
        self.perf = attach_perf(pid, profile) if profile else None
        # Makes the kernel count the peak from here.
        (self.folder / "clear_refs").write_text("5")
        self.peak_mib = 0.0
        self.cpu_before = self.cpu_seconds()
        self.started = time.monotonic()

    def cpu_seconds(self) -> float:
        user, system = (self.folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def sample(self) -> bool:
        """Whether the process is running. One that has ended has no peak left to read."""
        peak = re.search(r"VmHWM:\s*(\d+) kB", (self.folder / "status").read_text())
        if peak:
            self.peak_mib = int(peak[1]) / 1024
        return bool(peak)

    def stop(self, count: int, unit: str) -> Result:
        seconds = time.monotonic() - self.started
        self.sample()
        result = Result(count, unit, seconds, self.cpu_seconds() - self.cpu_before, self.peak_mib)
        if self.perf:
            self.perf.terminate()
            self.perf.wait()
        return result
