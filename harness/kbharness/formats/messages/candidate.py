"""What is asked of a candidate process, and what it reports."""

from enum import StrEnum, auto
from typing import Annotated, Literal

import msgspec

from kbharness.formats.extension import Extension
from kbharness.formats.findings import Kernel
from kbharness.formats.key import Form
from kbharness.formats.messages import Done, Message, Request
from kbharness.formats.messages.outline import Outline, Slot

Buffer = Literal["inputs", "outputs"]
Pass = Literal["forward", "backward"]
# The bounds also keep out NaN. A difference of two clocks may be slightly negative.
Seconds = Annotated[float, msgspec.Meta(gt=-1e6, lt=1e6)]


class Ready(Message, frozen=True):
    """The process is confined and waits for requests."""

    # None in a process that only precompiles.
    device: str | None


class SetUp(Request[Ready], frozen=True, kw_only=True):
    """The first message to a candidate process."""

    platform: str
    language: str
    architecture: str
    # Such a process has no device, and runs the answer only so that it asks for its builds.
    precompiling: bool
    emulated: bool
    tf32: bool
    # Whether to load, ahead of its turn, the libraries that most answers use.
    warm_up: bool


class Attach(Request[Done], frozen=True):
    """Map a buffer that the judge shares, by its handle or its descriptor."""

    buffer: Buffer
    size: int
    handle: str
    descriptors: list[int]


class LoadTask(Request[Done], frozen=True):
    """Import the task."""

    source: str
    seed: int
    form: Form = Form()


class Constant(msgspec.Struct, frozen=True, array_like=True):
    """A kind of weight that starts as one value throughout, or as a pattern."""

    value: float
    size: int
    # Whether it is a norm's running mean or variance, as opposed to a parameter.
    is_statistic: bool
    # Whether the reference's is a batch norm's scale or shift. An answer's need not look like one.
    is_of_batch_norm: bool = False
    # Whether its values differ, but by a formula or by next to nothing. `value` is then their mean.
    is_pattern: bool = False
    # Whether the reference's is the scale of any norm, which training may give either sign.
    is_norm_scale: bool = False


class Gains(msgspec.Struct, frozen=True):
    """The factors by which three kinds of weight are multiplied as they are initialised."""

    # Those that are drawn as torch's linear layers and convolutions draw them.
    default: float = 1.0
    # Those that are drawn from a normal distribution.
    normal: float = 1.0
    # The scales and shifts of batch norms.
    batch_norm: float = 1.0


class ChangedWeights(msgspec.Struct, frozen=True):
    """How the reference's weights differ from the task's, so that an answer's can differ alike."""

    constants: list[Constant]
    gains: Gains


class StandIn(Request[Done], frozen=True, kw_only=True):
    """Make calls with the task's own model, or the probe task's, until the answer is loaded."""

    seed: int
    on_host: bool
    probe: bool = False
    # As for Construct.
    changed: ChangedWeights | None = None


class Loaded(Message, frozen=True):
    """Says whether the answer's code defines its model."""

    defined: bool
    # The extensions that the code asked for, if it was loaded only to list them.
    extensions: tuple[Extension, ...] = ()


class Load(Request[Loaded], frozen=True):
    """Import the answer. Nothing that the process says from here on can be trusted."""

    code: str
    seed: int
    # What a JIT compiler built for this answer in an earlier sweep.
    blob: bytes = b""
    # With this, no extension is built, and the code gets a mock in place of each.
    lists_extensions: bool = False


class Precompile(Request[Done], frozen=True):
    """Construct the model on tensors without data, and perhaps call it."""

    call: bool
    # With no real run to follow, `.item()` of a floating-point tensor makes a value up so that the
    # call can go on, and a compiler's error counts even if the answer catches it.
    build_only: bool = False
    # How many idle cores may help to compile, if the task has several shapes.
    spare_cores: int = 0


class CallForProfiler(Request[Done], frozen=True):
    """Construct the model, and call it on the task's inputs: once to warm up, and once in view."""


class JitCache(Message, frozen=True):
    """An archive of what a JIT compiler has built."""

    blob: bytes


class PackJitCache(Request[JitCache], frozen=True):
    """Hand over the JIT compiler's cache."""


class Constructed(Message, frozen=True):
    """Says whether the constructor drew from the host's random generator."""

    drew_on_host: bool


class Construct(Request[Constructed], frozen=True):
    """Construct the answer's model."""

    seed: int
    on_host: bool
    # None leaves every weight alone.
    changed: ChangedWeights | None = None


class WeightsCopied(Message, frozen=True, kw_only=True):
    """How well the answer's weights matched the reference's."""

    # How many different matchings there are to try.
    matchings: Annotated[int, msgspec.Meta(ge=1, le=6)]
    # The reference's learned weights for which the answer has no tensor.
    missing: list[str]
    # The shared seed did not give the answer the reference's values.
    differed: bool
    # Some tensor matches no weight of the reference.
    unmatched: bool
    # Such a tensor looks randomly drawn, and has a size that no weight of the reference has.
    regrouped: bool


class CopyWeights(Request[WeightsCopied], frozen=True):
    """Take the reference's weights from the input buffer, where they are in order of creation."""

    outline: Outline
    # The names of those that training would change, and what some of them were changed from.
    learned: list[str]
    constants: dict[str, float]
    # Which matching to use, counted from the likeliest.
    attempt: int


class Prepare(Request[Done], frozen=True):
    """The first step of a call: learn the layout of its inputs, and perhaps warm up."""

    # A pickle of the inputs, in which each tensor is an index into `slots`.
    blob: bytes
    slots: list[Slot]
    warm_up: bool
    # Whether the task keeps state between calls, so that the model may hold on to an input.
    keeps_state: bool = False
    # The inputs that the task changes by assignment, which are returned beside the output.
    changed: tuple[int, ...] = ()


class Arm(Request[Done], frozen=True):
    """The second step of a call: the inputs are in the buffer, so get ready to start."""

    seed: int
    flush: bool
    head_start: Seconds = 0.0


class Timed(Message, frozen=True):
    """The process's own reading of a call."""

    seconds: Seconds
    # CPU time of other threads just before the clock started.
    early: Seconds


class TimeCall(Request[Timed], frozen=True):
    """The third step of a call: run the model against the clock."""


class TimerDescribed(Message, frozen=True, kw_only=True):
    """How the candidate's process times calls. See platforms/timers.py."""

    method: str
    on_device: bool


class DescribeTimer(Request[TimerDescribed], frozen=True):
    """Sent before the answer is loaded, while the process can be trusted."""


class TimerRead(Message, frozen=True, kw_only=True):
    """What the device's timer made of the last call."""

    # None if the host's clock must be used.
    seconds: Seconds | None
    # None unless the timer is a trace.
    ran_own_kernels: bool | None


class ReadTimer(Request[TimerRead], frozen=True):
    """Asked once the output has been checked, since a long trace takes a while to read."""


class KernelsListed(Message, frozen=True):
    """What ran in the call that was last read, and the most memory that it allocated."""

    kernels: list[Kernel]
    peak_memory_bytes: int | None


class ListKernels(Request[KernelsListed], frozen=True):
    """Describe the call that was last read."""


class Split(msgspec.Struct, frozen=True):
    """One of a library's operators read most of a tensor, but not all, in pieces of these sizes."""

    operator: str
    whole: int
    pieces: list[int]


class Watched(Message, frozen=True, kw_only=True):
    """What ran during a call, and whose it was."""

    own_work: bool
    # Whether own work was inferred, and not seen to come from the answer's kernels.
    guessed: bool
    launches: int
    operators: list[str]
    # About how many values the answer's kernels wrote.
    own_values: int
    splits: list[Split]
    # Empty where the device's trace says this better, or nothing can.
    kernels: list[Kernel]


class WatchCall(Request[Watched], frozen=True):
    """In place of TimeCall: run the model and see what its own kernels contribute."""

    # Whether to skip the launches of those kernels.
    ablate: bool
    # Whether to follow values through the call. Without that, only operators are listed.
    closely: bool = True
    # In a call with gradients, the one pass to watch.
    only: Pass | None = None


class Collected(Message, frozen=True):
    """The output is in the output buffer."""

    outline: Outline
    # CPU time of other threads since the clock stopped, and the wall time since then.
    late: Seconds
    since_stop: Seconds


class Collect(Request[Collected], frozen=True):
    """The last step of a call: hand over the output."""


class ReleaseCachedMemory(Request[Done], frozen=True):
    """Give the allocator's reserve back to the device."""


class CheckSeal(Request[Done], frozen=True):
    """Fail if the answer has replaced a clock or a part of the harness."""


CandidateRequest = (
    Attach
    | LoadTask
    | StandIn
    | Load
    | Precompile
    | CallForProfiler
    | PackJitCache
    | Construct
    | CopyWeights
    | Prepare
    | Arm
    | TimeCall
    | DescribeTimer
    | ReadTimer
    | ListKernels
    | WatchCall
    | Collect
    | ReleaseCachedMemory
    | CheckSeal
)


class Compiling(Message, frozen=True):
    """Sent in the middle of any request, when a JIT compiler starts or stops."""

    active: bool
    # Whether any kernel of the answer's has been compiled in this process.
    has_kernel: bool = False


class Tuning(Request[Done], frozen=True):
    """Sent in the middle of any request, before an autotuner times a kernel.

    It is answered once the process has the device to itself, so that the tuner chooses well.
    """


class Emulating(Message, frozen=True):
    """Sent now and then in the middle of any request, while an emulator gets on with a kernel."""


class FailureKind(StrEnum):
    """What an exception in a candidate process means."""

    RAISED = auto()
    # An extension that the harness built for it failed to compile.
    EXTENSION = auto()
    # A compiler inside the process refused the code.
    COMPILER = auto()
    LINK = auto()
    OUTPUT = auto()
    TAMPERING = auto()
    MEMORY = auto()
    TOOLCHAIN = auto()
    EMULATOR = auto()


class Failure(Message, frozen=True):
    """Sent in place of any reply."""

    kind: FailureKind
    message: str
    log: str = ""
    # Whether it came from a file or another program, and so may be the machine's doing.
    from_tool: bool = False
    # Whether it may come of precompiling's lack of a device and of data.
    needs_device: bool = False
