"""What each stage of judging finds out. A record's findings are these parts put together."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Environment:
    """Where a candidate ran."""

    emulated: bool = False
    device: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    sandbox: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class BuildSummary:
    """How it was built."""

    build_path: str | None = None
    build_cached: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """What it was checked on, and its worst errors on the task's inputs."""

    draws: list[str] = field(default_factory=list)
    checked_calls: int = 0
    max_abs_error: float | None = None
    relative_error: float | None = None
    allclose_tolerance: float | None = None
    # The largest `relative_error` that would have passed, on the output that has that error.
    tolerance: float | None = None


@dataclass(frozen=True, kw_only=True)
class Degeneracy:
    """Whether no verdict on the task means anything: its output is constant, or all rounding."""

    degenerate: bool = False


@dataclass(frozen=True, kw_only=True)
class UnmatchedWeights:
    """The task's weights for which no tensor of the answer was found."""

    unmatched_weights: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """One kernel that ran on the device during a call."""

    name: str
    # Whether the answer defines it, as opposed to torch or a vendor's library.
    own: bool
    calls: int
    # Of all its calls together.
    ms: float
    # The rest describe its longest launch on a GPU.
    grid: list[int] | None = None
    block: list[int] | None = None
    # For each thread: registers, and local memory, which is where registers spill.
    registers: int | None = None
    spill_bytes: int | None = None
    # For each block.
    shared_bytes: int | None = None
    # The share of the device's threads that the launch can keep resident, and what limits that.
    occupancy: float | None = None
    occupancy_limit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Attribution:
    """How a call's work divides between its own kernels and libraries."""

    library_ops: list[str] | None = None
    own_time_share: float | None = None
    kernels: list[Kernel] | None = None


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    """How calls were timed, what the baseline ran, and the most memory that each side took."""

    # How calls were timed: trace, events, counter, cpu_time or host.
    timer: str | None = None
    baseline_kernels: list[Kernel] | None = None
    peak_memory_bytes: int | None = None
    baseline_peak_memory_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Roofline:
    """How its time compares with the best that the device allows."""

    bandwidth_gbs: float | None = None
    tflops: float | None = None
    peak_bandwidth_gbs: float | None = None
    peak_tflops: float | None = None
    roofline_share: float | None = None
    below_roofline: bool | None = None


@dataclass(frozen=True, kw_only=True)
class CompiledBaseline:
    """How its time compares with the reference under torch.compile."""

    compiled_baseline_ms: float | None = None
    speedup_over_compiled: float | None = None


@dataclass(frozen=True, kw_only=True)
class Generation:
    """How a model was asked for the answer, and what that cost. The orchestrator adds this."""

    # What was sent besides the messages, as the text of a JSON object with sorted keys.
    request: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a vendor's tools found, under `kbctl eval --profile`."""

    # For each own kernel of a right answer, percentages by their names.
    counters: dict[str, dict[str, float]] | None = None
    # The first illegal access or race of an answer that fails, with its line.
    sanitizer: str | None = None
    # A sentence for each tool that is missing, did not work or found nothing.
    profile_notes: list[str] | None = None


Part = (
    Environment
    | Generation
    | BuildSummary
    | Accuracy
    | Degeneracy
    | UnmatchedWeights
    | Attribution
    | Breakdown
    | Roofline
    | CompiledBaseline
    | Profile
)
