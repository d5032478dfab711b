"""What the kernel says about processes, the cores and a disk."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

MB = 1e6
SECTOR_BYTES = 512


def process_field(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def memory_mb(pid: int, kind: str = "VmRSS") -> float:
    return process_field(pid, "status", kind) * 1024 / MB


def cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def folder_mb(folder: Path) -> float:
    blocks = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
                blocks += Path(parent, name).stat().st_blocks
    return blocks * SECTOR_BYTES / MB


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), os.uname().machine)
    return f"{os.cpu_count()} cores ({model})"


@dataclass(frozen=True)
class Usage:
    """Of the whole machine, in percent. The disk's are None if the folder is on no single block device."""

    idle: float
    waiting: float
    disk_busy: float | None
    disk_mb_per_s: float | None


def _cpu_ticks() -> list[int]:
    return [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]


def _disk_counters(folder: Path) -> list[int] | None:
    device = folder.stat().st_dev
    rows = map(str.split, Path("/proc/diskstats").read_text().splitlines())
    return next(([int(n) for n in row[3:]] for row in rows if os.makedev(int(row[0]), int(row[1])) == device), None)


def watch_usage(folder: Path, seconds: float) -> Usage:
    started, ticks_before, disk_before = time.monotonic(), _cpu_ticks(), _disk_counters(folder)
    time.sleep(seconds)
    elapsed, ticks_after, disk_after = time.monotonic() - started, _cpu_ticks(), _disk_counters(folder)

    ticks = [after - before for before, after in zip(ticks_before, ticks_after, strict=True)]
    idle, waiting = (100 * count / sum(ticks) for count in ticks[3:5])
    if disk_before is None or disk_after is None:
        return Usage(idle, waiting, None, None)
    sectors_written, busy_ms = (disk_after[field] - disk_before[field] for field in (6, 9))
    return Usage(idle, waiting, busy_ms / 10 / elapsed, sectors_written * SECTOR_BYTES / MB / elapsed)
