"""Turns a jitted function into Python that means what it means to Triton's compiler."""

import ast
import builtins
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import triton.language as tl
from triton.language.extra import libdevice as portable_libdevice
from triton.language.extra.cuda import libdevice
from triton.runtime.jit import JITFunction

from kbharness.compat.interpreter.builder import SEMANTIC, scalar

_PREFIX = "_kbharness_"
_RUNNABLE: dict[Callable[..., Any], Callable[..., Any]] = {}


def runnable(function: Any) -> Callable[..., Any]:
    """The Python for a jitted function. Its tracebacks have the lines of the original."""
    if function.fn not in _RUNNABLE:
        tree = ast.fix_missing_locations(_Rewriter().visit(function.parse()))
        decorators = next(
            at for at, line in enumerate(function.raw_src) if line.lstrip().startswith("def ")
        )
        ast.increment_lineno(tree, function.starting_line_number + decorators - 1)
        helpers = (_assigned, _callee, _all, _any, _negated)
        names = function.get_capture_scope() | {_PREFIX + one.__name__: one for one in helpers}
        made: dict[str, Any] = {}
        exec(compile(tree, function.fn.__code__.co_filename, "exec"), names, made)
        _RUNNABLE[function.fn] = made[function.fn.__name__]
    return _RUNNABLE[function.fn]


def counter(
    note_progress: Callable[[], None], arg1: Any, arg2: Any = None, step: Any = None, **_hints: Any
) -> Iterator[Any]:
    """`tl.range`, whose counter is a tensor. The parameters have the names that Triton gives."""
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    bounds = [SEMANTIC.to_tensor(one) for one in (start, end, 1 if step is None else step)]
    kind = reduce(SEMANTIC.integer_promote_impl, (one.dtype for one in bounds))
    for value in range(*bounds):
        note_progress()
        yield scalar(value, kind)


class _Rewriter(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _through(_assigned, self.visit(node.value))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _through(_callee, node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        nothing = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(nothing, self.visit(value)) for value in node.values]
        return _through(_all if isinstance(node.op, ast.And) else _any, *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _through(_negated, node.operand) if isinstance(node.op, ast.Not) else node


def _through(helper: Callable[..., Any], *values: ast.expr) -> ast.expr:
    call = ast.Call(ast.Name(_PREFIX + helper.__name__, ast.Load()), list(values), [])
    return ast.copy_location(call, getattr(values[0], "body", values[0]))


def _assigned(value: Any) -> Any:
    """A number becomes a tensor, unless its name is annotated as a constant."""
    if type(value) is tuple:
        return tuple(map(_assigned, value))
    return SEMANTIC.to_tensor(value, False)


def _callee(function: Any) -> Any:
    if isinstance(function, JITFunction):
        return runnable(function)
    if function is builtins.range:
        return tl.range
    if function is builtins.min or function is builtins.max:
        return partial(_extreme, function)
    module = getattr(function, "__module__", None)
    if module == portable_libdevice.__name__:
        # That module has only stubs, which the compiler exchanges for its back end's.
        function = getattr(libdevice, function.__name__)
    elif module == tl.core.__name__ and function.__qualname__.isidentifier():
        # It may have been imported by name, before the language was patched.
        function = getattr(tl.core, function.__name__, function)
    return partial(function, _semantic=SEMANTIC) if tl.core.is_builtin(function) else function


def _extreme(builtin: Any, *values: Any, **options: Any) -> Any:
    if not any(isinstance(value, tl.tensor) for value in values):
        return builtin(*values)
    return reduce(partial(tl.minimum if builtin is min else tl.maximum, **options), values)


def _all(*operands: Callable[[], Any]) -> Any:
    return _joined(operands, SEMANTIC.logical_and, decisive=False)


def _any(*operands: Callable[[], Any]) -> Any:
    return _joined(operands, SEMANTIC.logical_or, decisive=True)


def _joined(operands: tuple[Callable[[], Any], ...], join: Any, decisive: bool) -> Any:
    """Tensors are joined element by element. Only a constant cuts the rest short."""
    tensors = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            tensors.append(value)
        elif bool(value) == decisive:
            return value
    return reduce(join, tensors) if tensors else value


def _negated(value: Any) -> Any:
    return SEMANTIC.not_(value) if isinstance(value, tl.tensor) else not value
