"""Each task at full size, built and run on the meta device so that it needs no memory."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from .catalog import FACTS, IntegerRanges, encode, layout, leaves, load, tensors

EPS_LIMIT = 1e-4


class MetaShortcuts(TorchFunctionMode):
    """Stands in for calls that fail (item) or take seconds (LSTM, GRU) on the meta device."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.item and args[0].is_meta:
            return 0
        if func in (torch.lstm, torch.gru) and isinstance(args[3], bool):
            sequence, bidirectional = args[0], args[7]
            states = [torch.empty_like(state) for state in tensors(args[1])]
            width = states[0].shape[-1] * (2 if bidirectional else 1)
            return (sequence.new_empty(*sequence.shape[:2], width), *states)
        return func(*args, **(kwargs or {}))


class ForwardEps(TorchFunctionMode):
    """Records tiny numbers passed to operations, which a fingerprint is too coarse to see."""

    # What layers with an eps of their own call; test_layers covers those.
    LAYER_CALLS = (F.batch_norm, F.group_norm, F.instance_norm, F.layer_norm, F.triplet_margin_loss)

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func not in self.LAYER_CALLS:
            numbers = [x for x in leaves([*args, *kwargs.values()]) if isinstance(x, float)]
            self.seen += [x for x in numbers if 0 < abs(x) < EPS_LIMIT]
        return func(*args, **kwargs)


def describe_layers(model):
    """The state_dict entries and the eps of each layer, in the data's notation."""
    state = {}
    for key, tensor in model.state_dict().items():
        layer, _, leaf = key.rpartition(".")
        dtype = layout(tensor)["dtype"].replace("float32", "")
        state.setdefault(layer, []).append(f"{leaf}[{','.join(map(str, tensor.shape))}]{dtype}")
    layers = {layer: {"state": " ".join(sorted(entries))} for layer, entries in state.items()}
    for layer, module in model.named_modules():
        if type(module).__module__.startswith("torch.nn") and hasattr(module, "eps"):
            layers.setdefault(layer, {})["eps"] = module.eps
    return layers


@pytest.fixture(scope="module", params=FACTS)
def run(request):
    with torch.no_grad(), torch.device("meta"), MetaShortcuts():
        task = load(request.param, "full")
        init = task.get_init_inputs()
        model = task.Model(*init).train()
        with IntegerRanges() as ranges:
            inputs = task.get_inputs()
        with ForwardEps() as eps:
            outputs = tensors(model(*inputs))
    return SimpleNamespace(
        facts=FACTS[request.param],
        init=init,
        model=model,
        inputs=inputs,
        ranges=ranges.seen,
        eps=eps.seen,
        outputs=outputs,
    )


def test_init_arguments(run):
    # As text, since 2 == 2.0 and 0 == False would hide a change of type.
    assert repr(encode(run.init)) == repr(run.facts["init"])


def test_inputs(run):
    specs = run.facts["inputs"]
    for value, spec in zip(run.inputs, specs, strict=True):
        if spec["draw"] == "scalar":
            assert encode(value) == spec["value"]
        else:
            assert layout(value) == {"shape": spec["shape"], "dtype": spec["dtype"]}
            assert value.is_meta, "an input must follow the default device"
    assert run.ranges == [(s["low"], s["high"]) for s in specs if s["draw"] == "integers"]


def test_layers(run):
    assert describe_layers(run.model) == run.facts["layers"]
    assert sum(p.numel() for p in run.model.parameters()) == run.facts["parameter_count"]


def test_forward(run):
    assert [layout(output) for output in run.outputs] == run.facts["outputs"]
    assert sorted(run.eps) == run.facts["forward_eps"]
