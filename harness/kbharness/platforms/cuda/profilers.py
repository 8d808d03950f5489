"""Nsight Compute for a right answer, and compute-sanitizer for one that fails."""

import csv
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from kbharness.formats.findings import Kernel, Profile
from kbharness.formats.record import Status
from kbharness.platforms.profilers import REPORT, Profiler

# Nsight Compute's metrics, all percentages, by the names that records give them.
_COUNTERS = {
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute",
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed": "memory",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "dram",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": "tensor_cores",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "achieved_occupancy",
    "l1tex__t_sector_hit_rate.pct": "l1_hits",
    "lts__t_sector_hit_rate.pct": "l2_hits",
    "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct": "load_efficiency",
    "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct": "store_efficiency",
}
_MOST_LAUNCHES = "32"
_MOST_CHARACTERS = 600
_PREFIX = re.compile(r"(?m)^=+ ?")
_FAULT = re.compile(r"(?m)^(Invalid .*|(?:Error|Warning): (?:Potential|Race).*)((?:\n {2,}.*)*)")
_PLACE = re.compile(r"\+0x[0-9a-f]+(?: in (\S+):(\d+))?")


def profilers(home: Path | None, status: Status, kernels: list[Kernel]) -> list[Profiler]:
    if status is Status.PASSED:
        own = [kernel for kernel in kernels if kernel.own]
        return [_nsight_compute(home, own)]
    tools = {Status.RUNTIME_ERROR: ["memcheck"], Status.WRONG_OUTPUT: ["memcheck", "racecheck"]}
    return [_sanitizer(home, tool) for tool in tools.get(status, [])]


def _nsight_compute(home: Path | None, own: list[Kernel]) -> Profiler:
    program = _find(home, "ncu")
    names = sorted({re.sub(r"<.*|.*?::(?=[^<]*(<|$))|\W", "", kernel.name) for kernel in own})
    options = [
        *("--csv", "--log-file", REPORT, "--metrics", ",".join(_COUNTERS)),
        *("--profile-from-start", "off", "--clock-control", "none"),
        *("--launch-count", _MOST_LAUNCHES, "--print-kernel-base", "function"),
        *(("--kernel-name", f"regex:^({'|'.join(names)})$") if names else ()),
    ]
    return Profiler(
        name="Nsight Compute",
        program=program,
        options=options,
        read=read_counters,
        paths=_installations(program),
    )


def _sanitizer(home: Path | None, tool: str) -> Profiler:
    program = _find(home, "compute-sanitizer")
    options = [
        *("--tool", tool, "--log-file", REPORT, "--print-limit", "1", "--show-backtrace", "no"),
        # torch's kernels make the inputs, and checking them would take most of the time.
        *("--kernel-name-exclude", "kns=2at6native", "--launch-count", _MOST_LAUNCHES),
        *(("--report-api-errors", "no") if tool == "memcheck" else ()),
    ]
    return Profiler(
        name="compute-sanitizer",
        program=program,
        options=options,
        read=partial(read_fault, tool),
        paths=_installations(program),
        # Inside torch's pool, an access past the end of a tensor is still a valid one.
        variables={"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        device_flags=["-lineinfo"],
    )


def read_counters(report: str, sources: Mapping[str, str]) -> Profile:
    """Each kernel's counters are those of its first launch."""
    counters: dict[str, dict[str, float]] = {}
    for row in csv.DictReader(line for line in report.splitlines() if line.startswith('"')):
        with suppress(KeyError, TypeError, ValueError):
            name, value = _COUNTERS[row["Metric Name"]], float(row["Metric Value"])
            if 0 <= value <= 1000:
                counters.setdefault(row["Kernel Name"][:200], {}).setdefault(name, value)
    if counters:
        return Profile(counters=counters)
    reason = _first_line(r"==(?:ERROR|WARNING)== (.*)", report)
    return Profile(profile_notes=[f"Nsight Compute read no counters: {reason}"])


def read_fault(tool: str, report: str, sources: Mapping[str, str]) -> Profile:
    report = _PREFIX.sub("", report)

    def quoted(place: re.Match[str]) -> str:
        lines = sources.get(Path(place[1] or "").name, "").splitlines()
        number = int(place[2] or 0)
        return f", in `{lines[number - 1].strip()}`," if 0 < number <= len(lines) else ""

    if fault := _FAULT.search(report):
        text = " ".join(_PLACE.sub(quoted, fault[0]).split())[:_MOST_CHARACTERS]
        return Profile(sanitizer=f"compute-sanitizer's {tool} reports: {text.rstrip(',.')}.")
    if re.search(r"SUMMARY: 0 (errors|hazards)", report):
        return Profile(profile_notes=[f"compute-sanitizer's {tool} found nothing."])
    reason = _first_line(r"(?m)^(?:Error|Warning): (.*)", report)
    return Profile(profile_notes=[f"compute-sanitizer's {tool} did not work: {reason}"])


def _first_line(pattern: str, report: str) -> str:
    found = re.search(pattern, report)
    return f"{found[1][:_MOST_CHARACTERS].rstrip('. ')}." if found else "it gave no reason."


def _find(home: Path | None, name: str) -> Path | None:
    found = shutil.which(name) or (home and shutil.which(name, path=home / "bin"))
    return Path(found) if found else None


def _installations(program: Path | None) -> list[Path]:
    """Each tool loads libraries of its own into the process that it runs."""
    toolkit = [program.resolve().parent.parent] if program else []
    folders = [found for home in toolkit for found in home.glob("*compute*") if found.is_dir()]
    return [*folders, *Path("/opt/nvidia").glob("nsight-compute*")]
