"""Intercepts the random numbers of torch, numpy and Python while a task makes its inputs.

Numbers are changed as they are drawn, so whatever the task does to them next still holds: a
triangular matrix stays triangular, and a softmax stays a distribution.
"""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from kbharness.compat.dispatch import function_overrides_off
from kbharness.compat.objects import TASK_MODULE
from kbharness.compat.tensors import DRAW_DIRICHLET, draw_gamma
from kbharness.problems.variants.precision import computable

# The range of a uniform draw, or None for a normal one.
Bounds = tuple[float, float] | None

# For each function, the names of its lower and upper bounds. A normal draw has None.
_TORCH: dict[object, tuple[str, ...] | None] = {
    **dict.fromkeys((torch.rand, torch.rand_like), ()),
    torch.Tensor.uniform_: ("from", "to"),
    torch.nn.init.uniform_: ("a", "b"),
    **dict.fromkeys((torch.randn, torch.randn_like, torch.normal, torch.Tensor.normal_), None),
    torch.nn.init.normal_: None,
}
_NUMPY: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(("rand", "random", "random_sample", "ranf", "sample"), ()),
    "uniform": ("low", "high"),
    **dict.fromkeys(("randn", "standard_normal", "normal"), None),
}
# The functions below have no range among their arguments, so it is read from what they draw.
_OTHER_TORCH_FLOATS = {
    *(torch.Tensor.exponential_, torch.Tensor.log_normal_, torch.Tensor.cauchy_),
    torch.nn.init.kaiming_uniform_,
}
_TORCH_INTEGERS = {torch.randint_like, torch.Tensor.random_}
_TORCH_COUNTS = {torch.poisson, torch.binomial, torch.Tensor.geometric_}
_TORCH_MASKS = {torch.bernoulli, torch.Tensor.bernoulli, torch.Tensor.bernoulli_}
_NUMPY_INTEGERS = ("randint", "integers")
_OTHER_NUMPY = (
    *("beta", "chisquare", "exponential", "f", "gamma", "gumbel", "laplace", "logistic"),
    *("lognormal", "multivariate_normal", "pareto", "power", "rayleigh", "standard_cauchy"),
    *("standard_exponential", "standard_gamma", "standard_t", "triangular", "vonmises", "wald"),
    *("weibull", "binomial", "geometric", "negative_binomial", "poisson", "zipf"),
    *_NUMPY_INTEGERS,
)
# Integers that span more than this are hashes or bits, whose size means nothing.
_WIDEST_RANGE = 2**24
_SQUASHING = {
    *(torch.sigmoid, torch.Tensor.sigmoid, torch.tanh, torch.Tensor.tanh, torch.exp),
    *(torch.Tensor.exp, torch.softmax, torch.Tensor.softmax, F.softmax),
}
# Beyond this, a probability would round to exactly 0 or 1.
_MOST_SQUASHED = 8.0
# Taken now, since they are replaced while a task draws.
_GENERATOR, _RANDOM_STATE, _RANDOM = np.random.Generator, np.random.RandomState, random.Random
_GENERATORS = (_GENERATOR, _RANDOM_STATE, _RANDOM)
_PYTHON = ("random", "uniform", "gauss", "normalvariate")
_REPLACED_NAMES = {
    *("manual_seed", "manual_seed_all", "seed", "default_rng", "Generator", "RandomState"),
    *("Random", "trunc_normal_", *_PYTHON, *_NUMPY, *_OTHER_NUMPY),
}


class Listener(Protocol):
    """Hears of each draw, and may change it."""

    # Whether values may be far larger than the task meant them to be.
    enlarges: bool

    def floats(self, drawn: torch.Tensor, bounds: Bounds) -> None: ...

    def integers(self, drawn: torch.Tensor, low: int, high: int) -> None:
        """For integers that are equally likely, and so may be indices."""

    def counts(self, drawn: torch.Tensor, low: int, high: int) -> None:
        """For any other integers."""

    def number(self, drawn: float, normal: bool) -> float:
        """For one standard uniform or standard normal number from Python's generator."""


@contextmanager
def intercepted(listener: Listener, seed: int) -> Iterator[None]:
    """Inside it, every generator follows `seed`, and the task cannot seed one for itself."""
    replacements = _replacements(listener, seed)
    libraries = (torch, torch.random, torch.cuda, torch.nn.init, np.random, random)
    modules = (*libraries, sys.modules.get(TASK_MODULE))
    saved = []
    for names in (vars(module) for module in modules if module):
        is_tasks = names["__name__"] == TASK_MODULE
        for name in list(names) if is_tasks else names.keys() & _REPLACED_NAMES:
            value = names[name]
            # A task may have imported a function by name, or made a generator when it was loaded.
            key = next((kind for kind in _GENERATORS if isinstance(value, kind)), None)
            if replacement := replacements.get(id(key or value)):
                saved.append((names, name, value))
                names[name] = replacement() if key else replacement
    try:
        with _TorchDraws(listener):
            yield
    finally:
        for names, name, value in saved:
            names[name] = value


def _replacements(listener: Listener, seed: int) -> dict[int, Callable[..., Any]]:
    """By the id of the function or class that each stands in for."""
    seeds = _RANDOM(seed)

    def numpy_class(base: type) -> Any:
        def __init__(self: Any, *_: Any, **__: Any) -> None:
            base.__init__(self, np.random.PCG64(seeds.getrandbits(64)))  # type: ignore[misc]

        methods = {
            name: _numpy_draw(listener, base, name, first_argument=1)
            for name in (*_NUMPY, *_OTHER_NUMPY)
            if hasattr(base, name)
        }
        return type(base.__name__, (base,), {"__init__": __init__, "seed": ignore, **methods})

    def ignore(*_: Any, **__: Any) -> torch.Generator:
        return torch.default_generator

    def python(*_: Any) -> _PythonDraws:
        return _PythonDraws(listener, seeds.getrandbits(64))

    def generator(*_: Any, **__: Any) -> Any:
        return numpy_class(_GENERATOR)()

    def trunc_normal_(*args: Any, generator: Any = None, **kwargs: Any) -> torch.Tensor:
        # It is made of other draws, whose values it would reject or turn into NaN once varied.
        with function_overrides_off():
            drawn = truncated(*args, **kwargs)
        listener.floats(drawn.detach(), None)
        return drawn

    shared, truncated = python(), torch.nn.init.trunc_normal_
    seeding = (torch.manual_seed, torch.cuda.manual_seed, torch.cuda.manual_seed_all)
    functions: dict[Any, Callable[..., Any]] = {
        **dict.fromkeys((*seeding, np.random.seed, random.seed), ignore),
        **dict.fromkeys((np.random.default_rng, _GENERATOR), generator),
        _RANDOM_STATE: lambda *_, **__: numpy_class(_RANDOM_STATE)(),
        _RANDOM: python,
        truncated: trunc_normal_,
        **{getattr(random, name): getattr(shared, name) for name in _PYTHON},
    }
    for name in (*_NUMPY, *_OTHER_NUMPY):
        if function := getattr(np.random, name, None):
            functions[function] = _numpy_draw(listener, np.random, name, first_argument=0)
    return {id(original): replacement for original, replacement in functions.items()}


def _bounds(names: tuple[str, ...] | None, args: Any, kwargs: Any) -> Bounds:
    if names is None:
        return None
    given = dict(zip(names, args, strict=False)) | kwargs
    low, high = (given.get(name, default) for default, name in enumerate(names or ("", "")))
    return float(np.min(low)), float(np.max(high))


def _bounds_seen(drawn: torch.Tensor) -> Bounds:
    """Positive numbers count as a uniform draw with their mean, and any others as a normal one."""
    with function_overrides_off():
        is_positive = drawn.numel() and drawn.min() >= 0
        return (0.0, 2 * float(drawn.mean())) if is_positive else None


def _report_integers(hear: Callable[[torch.Tensor, int, int], None], drawn: torch.Tensor) -> None:
    with function_overrides_off():
        low, high = map(int, computable(drawn).aminmax()) if drawn.numel() else (0, 0)
    if 0 < high - low < _WIDEST_RANGE:
        hear(drawn, low, high + 1)


def _numpy_draw(
    listener: Listener, owner: object, name: str, first_argument: int
) -> Callable[..., Any]:
    draw = getattr(owner, name)

    def varied(*args: Any, **kwargs: Any) -> Any:
        drawn, given = draw(*args, **kwargs), args[first_argument:]
        if not isinstance(drawn, np.ndarray):
            return drawn
        tensor = torch.from_numpy(drawn)
        if name in _NUMPY:
            listener.floats(tensor, _bounds(_NUMPY[name], given, kwargs))
        elif tensor.is_floating_point():
            listener.floats(tensor, _bounds_seen(tensor))
        # With an array among the arguments, each place may have a range of its own.
        elif not any(isinstance(one, np.ndarray | list) for one in (*given, *kwargs.values())):
            hear = listener.integers if name in _NUMPY_INTEGERS else listener.counts
            _report_integers(hear, tensor)
        return drawn

    return varied


class _PythonDraws:
    """Stands in for a `random.Random`. Its integers, choices and other draws are ordinary."""

    def __init__(self, listener: Listener, seed: int) -> None:
        self._listener = listener
        self._plain = _RANDOM(seed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def seed(self, *_: Any) -> None:
        pass

    def random(self) -> float:
        return self._listener.number(self._plain.random(), normal=False)

    def uniform(self, a: float, b: float) -> float:
        return a + (b - a) * self.random()

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        return mu + sigma * self._listener.number(self._plain.gauss(), normal=True)

    normalvariate = gauss


class _TorchDraws(TorchFunctionMode):
    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self._listener = listener

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # A generator of the task's own would give the same numbers on every call.
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "generator"}
        if func is DRAW_DIRICHLET:
            return self._log_gamma(args[0]).softmax(-1)
        if func is draw_gamma:
            return self._log_gamma(args[0]).exp()
        if func in _SQUASHING and args and args[0].is_floating_point():
            args = (self._bounded(args[0]), *args[1:])
        is_count = func in _TORCH_COUNTS or (
            func in _TORCH_MASKS and not _is_ever_certain(func, args, kwargs)
        )
        drawn = func(*args, **kwargs)
        if func is torch.randint:
            ends = [value for value in args if isinstance(value, int)]
            high = kwargs["high"] if "high" in kwargs else ends.pop() if ends else None
            if high is not None:
                self._listener.integers(drawn, kwargs.get("low", ends[0] if ends else 0), high)
        elif func in _TORCH:
            self._listener.floats(drawn.detach(), _bounds(_TORCH[func], args[1:], kwargs))
        elif func in _OTHER_TORCH_FLOATS:
            self._listener.floats(drawn.detach(), _bounds_seen(drawn))
        elif func in _TORCH_INTEGERS:
            _report_integers(self._listener.integers, drawn.detach())
        elif is_count:
            _report_integers(self._listener.counts, drawn.detach())
        return drawn

    def _bounded(self, logits: torch.Tensor) -> torch.Tensor:
        if not self._listener.enlarges:
            return logits
        bounded = logits.clamp(-_MOST_SQUASHED, _MOST_SQUASHED)
        return bounded.masked_fill_(logits.isneginf(), -torch.inf)

    def _log_gamma(self, concentration: torch.Tensor) -> torch.Tensor:
        """Varied as a logarithm, a gamma stays positive, and a Dirichlet or Beta a distribution."""
        logits = draw_gamma(concentration).log()
        self._listener.floats(logits, None)
        return self._bounded(logits)


def _is_ever_certain(func: object, args: Any, kwargs: Any) -> bool:
    """Whether some place of a Bernoulli draw is always 1. Such a mask must not be thinned."""
    given = [*args[func is torch.Tensor.bernoulli_ :], *kwargs.values()]
    with function_overrides_off():
        return bool(given) and bool((torch.as_tensor(given[-1]) >= 1).any())
