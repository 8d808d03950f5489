"""An answer gets the inputs as the task makes them, and may not count on where they lie."""

import pytest
import torch
from support import answer, job, judge, judge_cases, task

from kbharness.common.nested import tensors
from kbharness.formats.record import Status
from kbharness.problems.task import Task
from kbharness.problems.variants.precision import cast

pytestmark = pytest.mark.xdist_group("inputs")

PASSED, WRONG = Status.PASSED, Status.WRONG_OUTPUT
RELU, MEAN = task("return x.relu()"), task("return x.square().mean()", "torch.rand(2048, 2048)")
WHOLE_NUMBERS = task("return x + 1", "torch.randint(0, 99, (64, 257))")
SLICED = task("return x * 2", "torch.rand(64, 514)[:, :257]")
EXPANDED = task(
    "return x * y", "torch.rand(64, 257), torch.rand(257).expand(64, 257)", "pass", "x, y"
)
CHUNKS = task("return x * y", "*torch.rand(64, 514).chunk(2, 1)", "pass", "x, y")
CLASSES = """
import collections, dataclasses, enum, types
import numpy as np

Pair = collections.namedtuple("Pair", "first second")
Mode = enum.Enum("Mode", "ADD MULTIPLY")

@dataclasses.dataclass
class Batch:
    values: torch.Tensor
    scale: float

@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    values: torch.Tensor

class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)

def squash(x):
    return x.tanh()
"""
# A second input of each kind, and an expression that needs it to be just what the task made.
KINDS = {
    "dtype": ("torch.float64", "x.to(y)"),
    "device": ("torch.device('cpu')", "x.to(y) + 1"),
    "size": ("torch.Size([257, 64])", "x.reshape(y) * len(y)"),
    "slice": ("slice(1, None, 2)", "x[y] + 1"),
    "complex": ("2j", "x * y"),
    "numpy_number": ("np.float32(0.5)", "x * y.item()"),
    "numpy_array": ("np.random.rand(257)", "x * torch.from_numpy(y).float()"),
    "numbered_dict": ("{3: torch.rand(257)}", "x * y[3]"),
    "named_tuple": ("Pair(torch.rand(257), 3)", "x * y.first + y.second"),
    "dataclass": ("Batch(torch.rand(257), 0.5)", "x * y.values * y.scale"),
    "enum": ("Mode.ADD", "x + (y is Mode.ADD)"),
    "function_of_the_task": ("squash", "y(x)"),
    "function_of_torch": ("torch.tanh", "y(x)"),
    "conjugate": ("torch.randn(257, dtype=torch.cfloat).conj()", "x * y"),
    "packed_sequence": (
        "nn.utils.rnn.pack_sequence([torch.rand(5, 257), torch.rand(3, 257)])",
        "x[:8] * y.data * y.batch_sizes[0]",
    ),
}
# Ways to hold a tensor `{}`, and to get it back.
HOLDERS = {
    "dataclass": ("Batch({}, 0.5)", "y.values"),
    "frozen_dataclass": ("Frozen({})", "y.values"),
    "plain_object": ("Plain(inner=[Plain(values={})])", "y.inner[0].values"),
    "namespace": ("types.SimpleNamespace(values={})", "y.values"),
}


def taking(second, expression):
    return task(f"return {expression}", f"torch.rand(64, 257), {second}", "pass", "x, y") + CLASSES


def keeping(expression, from_call=1, refresh=""):
    """An answer that holds on to one call's input, as a CUDA graph does that is recorded on it."""
    return answer(
        f"self.calls += 1\nif self.calls <= {from_call}:\n    self.x = x\n"
        f"{refresh}\nreturn {expression}",
        "self.calls = 0",
    )


def holding(holder, values, expression, answered, status):
    """A case whose second input holds `values`, which both expressions call `{}`."""
    made, got = HOLDERS[holder]
    return (
        taking(made.format(values), expression.format(got)),
        answer(f"return {answered.format(got)}", arguments="x, y"),
        status,
    )


HELD = {
    "zeros_read": ("torch.zeros(257)", "x + {}", "{} + x", PASSED),
    "zeros_ignored": ("torch.zeros(257)", "x + {}", "x.clone()", WRONG),
    "write_made": ("torch.rand(257)", "x * {}.mul_(2)", "{}.mul_(2) * x", PASSED),
    "write_left_out": ("torch.rand(257)", "x * {}.mul_(2)", "x * {} * 2", WRONG),
    "write_added": ("torch.rand(257)", "x * {} * 2", "x * {}.mul_(2)", Status.RULE_BROKEN),
    "gradient": ("torch.rand(257, requires_grad=True)", "x * {}", "{} * x", PASSED),
    "wrong_gradient": (
        "torch.rand(257, requires_grad=True)",
        "x * {}",
        "x * ({0} * 2 - {0}.detach())",
        WRONG,
    ),
}
# An input, and an expression that changes it by assignment and gives None.
CHANGES = {
    "entry_replaced": ("{'m': torch.rand(64, 257)}", "y.update(m=0.9 * y['m'] + x)"),
    "entry_added": ("{}", "y.update(m=x.square())"),
    "list_grown": ("[torch.rand(257)]", "y.append(x.sum(0))"),
    "list_emptied": ("[torch.rand(257)]", "y.remove(y[0])"),
    "field_grown": ("Batch(torch.rand(257), 0.5)", "setattr(y, 'values', y.values.repeat(2))"),
    "data_replaced": ("torch.rand(64, 257)", "setattr(y, 'data', y - 0.1 * x)"),
    "count_raised": ("Plain(length=3)", "setattr(y, 'length', y.length + 1)"),
}
# A constant input that is no tensor, an expression that reads it, and one that ignores it.
CONSTANTS = {
    "array": ("np.zeros(257, 'float32')", "x + torch.from_numpy(y)", "x.clone()"),
    "array_mask": ("np.ones(257, bool)", "x * torch.from_numpy(y)", "x.clone()"),
    "module": ("nn.LayerNorm(257)", "y(x)", "torch.layer_norm(x, [257])"),
}
CASES = {
    **{f"{name}_in_{one}": holding(one, *case) for name, case in HELD.items() for one in HOLDERS},
    **{
        f"mask_in_{name}_stays_a_mask": (
            taking(made, f"x * {got}"),
            answer(f"return x.where({got} > 0, 0)", arguments="x, y"),
            PASSED,
        )
        for name, (made, got) in {
            "dict": ("{'mask': torch.ones(257)}", "y['mask']"),
            "object": ("Plain(padding_mask=torch.ones(257))", "y.padding_mask"),
        }.items()
    },
    **{
        f"constant_{name}_{status}": (
            taking(made, expression),
            answer(f"return {answered}", arguments="x, y"),
            status,
        )
        for name, (made, expression, ignoring) in CONSTANTS.items()
        for answered, status in ((expression, PASSED), (ignoring, WRONG))
    },
    "first_input_kept": (RELU, keeping("self.x.relu()"), WRONG),
    "input_kept_after_a_warm_up": (RELU, keeping("self.x.relu()", from_call=3), WRONG),
    "large_input_kept": (MEAN, keeping("self.x.square().mean()"), WRONG),
    "whole_numbers_kept": (WHOLE_NUMBERS, keeping("self.x + 1"), WRONG),
    "own_copy_refreshed": (
        RELU,
        keeping("self.own.relu()", refresh="self.own = self.x.clone().copy_(x)"),
        PASSED,
    ),
    "kept_input_refreshed": (RELU, keeping("self.x.relu()", refresh="self.x.copy_(x)"), PASSED),
    "large_kept_input_refreshed": (
        MEAN,
        keeping("self.x.square().mean()", refresh="self.x.copy_(x)"),
        PASSED,
    ),
    "one_kept_for_each_address": (
        RELU,
        answer("return self.kept.setdefault(x.data_ptr(), x).relu()", "self.kept = {}"),
        PASSED,
    ),
    "strides_ignored": (SLICED, answer("return x.as_strided(x.shape, (257, 1)) * 2"), WRONG),
    "strides_relied_on": (SLICED, answer("return x.as_strided(x.shape, (514, 1)) * 2"), PASSED),
    "made_contiguous": (SLICED, answer("return x.contiguous() * 2"), PASSED),
    "expansion_relied_on": (
        EXPANDED,
        answer("assert y.stride() == (0, 1)\nreturn x * y[0]", arguments="x, y"),
        PASSED,
    ),
    **{
        f"{name}_stays_expanded": (
            taking(f"{row}.expand(64, 257)", "x * y"),
            answer("return x * y.as_strided([257], [1])", arguments="x, y"),
            PASSED,
        )
        for name, row in {
            "constant": "torch.ones(257)",
            "table": "torch.linspace(1, 2, 257)",
        }.items()
    },
    "expanded_constant_ignored": (
        taking("torch.ones(257).expand(64, 257)", "x * y"),
        answer("return x.clone()", arguments="x, y"),
        WRONG,
    ),
    "chunks": (CHUNKS, answer("return y * x", arguments="x, y"), PASSED),
    "chunks_taken_as_contiguous": (
        CHUNKS,
        answer("return x * y.as_strided(y.shape, (257, 1))", arguments="x, y"),
        WRONG,
    ),
    "slice_written_in_place": (
        task("return x.mul_(2)", "torch.rand(64, 514)[:, ::2]"),
        answer("return x.add_(x)"),
        PASSED,
    ),
    "slice_changed": (SLICED, answer("return x.mul_(2)"), Status.RULE_BROKEN),
    **{
        f"{name}{suffix}": (
            taking(*kind),
            answer(f"return ({kind[1]}){tail}", "pass", "x, y"),
            status,
        )
        for name, kind in KINDS.items()
        for suffix, tail, status in (("", "", PASSED), ("_used_wrongly", " * 1.1", WRONG))
    },
    "sparse": (
        taking("torch.eye(64).to_sparse()", "y @ x"),
        answer("return y @ x", arguments="x, y"),
        Status.UNJUDGED,
    ),
    **{
        f"{name}_{suffix}": (
            taking(made, f"{change} or x * 2"),
            answer(f"return {answered} or x * 2", arguments="x, y"),
            status,
        )
        for name, (made, change) in CHANGES.items()
        for suffix, answered, status in (("made", change, PASSED), ("left_out", "None", WRONG))
    },
    **{
        f"{name}_returned{suffix}": (
            taking("None", made.format("x.relu()")),
            answer(f"return {made.format(values)}", arguments="x, y", before=before),
            status,
        )
        for name, (made, _) in HOLDERS.items()
        for suffix, values, before, status in (
            ("", "x.clamp(min=0)", "", PASSED),
            ("_in_its_own_class", "x.clamp(min=0)", CLASSES, PASSED),
            ("_wrongly", "x.clone()", "", WRONG),
        )
    },
    **{
        name: (taking(*kind), answer(f"return {kind[1]}", arguments="x, y"), Status.UNJUDGED)
        for name, kind in {
            "generator": ("torch.Generator()", "x + torch.rand(257, generator=y)"),
            "distribution_returned": ("1.0", "x, torch.distributions.Normal(x, y)"),
            "array_returned": ("None", "x.numpy()"),
            "sparse_returned": ("None", "x.to_sparse()"),
        }.items()
    },
    **{
        f"{name}_in_place": (
            taking(CHANGES[name][0], f"{CHANGES[name][1]} or x * 2"),
            answer(f"{write}\nreturn x * 2", arguments="x, y"),
            PASSED,
        )
        for name, write in {
            "entry_replaced": "y['m'].mul_(0.9).add_(x)",
            "data_replaced": "y.sub_(x, alpha=0.1)",
        }.items()
    },
    "written_after_a_list_that_grows": (
        task("x.append(y * 2)\ny.add_(1)", "[], torch.rand(257)", "pass", "x, y"),
        answer("x.append(y + y)\ny += 1", arguments="x, y"),
        PASSED,
    ),
    "transposed_in_place": (task("return x.t_() * 2"), answer("return x.t() * 2"), PASSED),
    "lambda": (
        taking("lambda x: x + 1", "y(x)"),
        answer("return y(x)", arguments="x, y"),
        Status.UNJUDGED,
    ),
}


@pytest.fixture(scope="module")
def records():
    return judge_cases(CASES)


@pytest.mark.parametrize("name", CASES)
def test_verdict(records, name):
    assert records[name].status is CASES[name][2], records[name].message


def test_an_input_that_cannot_be_passed_is_named(records):
    assert records["sparse"].message.startswith("The task cannot be judged. An input may not")
    assert (
        "changes an input that holds an object of class Generator" in records["generator"].message
    )
    assert "output holds an object of class Normal" in records["distribution_returned"].message
    assert "<lambda> by name, at module level" in records["lambda"].message


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_tensor_in_an_object_is_cast(holder):
    made, _ = HOLDERS[holder]
    inputs = Task.load(taking(made.format("torch.rand(257)"), "x")).variants[0].get_inputs()

    assert [part.dtype for part in tensors(cast(inputs, torch.bfloat16))] == [torch.bfloat16] * 2
    assert [part.dtype for part in tensors(inputs)] == [torch.float32] * 2


def test_each_timed_call_gets_a_cache_that_is_not_yet_full():
    inputs = "torch.rand(64, 257), Plain(length=62)"
    code = "y.length += 1\nreturn x[y.length] * 2"
    case = job("a", task(code, inputs, "pass", "x, y") + CLASSES, answer(code, "pass", "x, y"))

    record = judge([case], own_work=False)["a"]

    assert record.status is PASSED, record.message


def test_the_paper_protocol_makes_a_slice_dense():
    dense = job("dense", *CASES["strides_ignored"][:2])

    assert judge([dense], protocol="paper")["dense"].status is PASSED
