"""Measures the fast build on folders of answers, and compares it with the stock build.

    python benchmarks/build_paths.py ANSWERS... [--sample N] [--stock N] [--rows rows.jsonl]

Answers are never run: their `load_inline` arguments are read from the source. No GPU is needed.
"""

import argparse
import ast
import contextlib
import json
import random
import resource
import statistics
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from torch.utils import cpp_extension

from kbharness.build.extension import Built, Extension
from kbharness.build.fast.prebuilt import ensure_prebuilt
from kbharness.build.fast.steps import Undecided, build_fast
from kbharness.build.stock import build_stock

_STRING_METHODS = {"format", "join", "replace", "split", "strip"}


@dataclass
class Row:
    """One answer. An outcome is "built", "failed" or, for the fast path, "undecided"."""

    answer: str
    outcome: str
    cpu_s: float
    detail: str
    stock_outcome: str | None = None
    stock_cpu_s: float | None = None


def constant(node: ast.expr, known: dict[str, Any]) -> Any:
    """The value of an expression made of literals, earlier constants and string methods."""
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and part.attr not in _STRING_METHODS:
            raise ValueError(f"{part.attr} is not a string method")
    return eval(compile(ast.Expression(node), "<answer>", "eval"), {"__builtins__": {}}, known)


def extensions_in(answer: Path, arch: str) -> list[Extension]:
    """The answer's `load_inline` calls whose arguments are constants."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(answer.read_text(errors="replace"))
    except SyntaxError:
        return []
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.Call)]
    known: dict[str, Any] = {}
    found = []
    for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
        with contextlib.suppress(Exception):
            if isinstance(node, ast.Assign):
                known[ast.unparse(node.targets[0])] = constant(node.value, known)
            elif ast.unparse(node.func).endswith("load_inline"):
                args = [constant(arg, known) for arg in node.args]
                kwargs = {str(word.arg): constant(word.value, known) for word in node.keywords}
                found.append(assemble(args, kwargs, arch))
    return found


def assemble(args: list[Any], kwargs: dict[str, Any], arch: str) -> Extension:
    """Lets torch write the sources, and stops it before it builds."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(cpp_extension, "_jit_compile") as jit,
    ):
        cpp_extension.load_inline(*args, **kwargs | {"build_directory": folder, "use_pch": False})
        name, sources, cflags, cuda_cflags, _, ldflags, includes = jit.call_args.args[:7]
        files = {Path(source).name: Path(source).read_text() for source in sources}
    flags = [list(given or []) for given in (cflags, cuda_cflags, ldflags, includes)]
    with_cuda = "cuda.cu" in files or bool(kwargs.get("with_cuda"))
    return Extension(name, files, *flags[:4], with_cuda=with_cuda, cuda_arch_list=arch)  # type: ignore[misc, arg-type]


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(
    extensions: list[Extension], build: Callable[[Extension, Path], Built | Undecided]
) -> tuple[str, float, str]:
    """Builds in order until one does not build, as running the answer would."""
    start = cpu_seconds()
    outcome, detail = "built", ""
    for extension in extensions:
        with tempfile.TemporaryDirectory() as folder:
            result = build(extension, Path(folder))
        if isinstance(result, Undecided):
            outcome, detail = "undecided", result.reason
            break
        if result.library is None:
            errors = (line for line in result.log.splitlines() if "error" in line)
            outcome, detail = "failed", next(errors, result.log).replace(f"{folder}/", "")
            break
    return outcome, round(cpu_seconds() - start, 2), detail


def measure_all(answers: dict[Path, list[Extension]], prebuilt: Path, stock: int) -> Iterator[Row]:
    for index, (answer, extensions) in enumerate(answers.items()):
        fast = measure(
            extensions, lambda extension, folder: build_fast(extension, folder, prebuilt)
        )
        row = Row(str(answer), *fast)
        if index < stock:
            row.stock_outcome, row.stock_cpu_s, _ = measure(extensions, build_stock)
        yield row


def report(rows: list[Row]) -> None:
    for outcome in ("built", "failed", "undecided"):
        if times := [row.cpu_s for row in rows if row.outcome == outcome]:
            print(
                f"{outcome:>9}: {len(times):4} ({len(times) / len(rows):6.1%})  CPU-s: "
                f"median {statistics.median(times):.1f}, mean {statistics.mean(times):.1f}"
            )
    reasons = Counter(row.detail for row in rows if row.outcome == "undecided")
    for reason, count in reasons.most_common():
        print(f"{count:4} need the stock build for {reason}")
    if paired := [row for row in rows if row.stock_outcome and row.outcome != "undecided"]:
        differing = [row for row in paired if row.outcome != row.stock_outcome]
        fast = statistics.mean(row.cpu_s for row in paired)
        stock = statistics.mean(row.stock_cpu_s or 0 for row in paired)
        print(
            f"stock agrees on {len(paired) - len(differing)} of {len(paired)}; "
            f"mean CPU-s {stock:.1f} against {fast:.1f}, {stock / fast:.1f}x"
        )
        for row in differing:
            print(f"  {row.answer}: fast {row.outcome}, stock {row.stock_outcome}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("answers", nargs="+", type=Path, help="Python files, or folders of them")
    parser.add_argument("--sample", type=int, help="measure only this many, drawn at random")
    parser.add_argument("--stock", type=int, default=0, help="also build this many the stock way")
    parser.add_argument("--arch", default="9.0", help="the value of TORCH_CUDA_ARCH_LIST")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "kbctl")
    parser.add_argument("--rows", type=Path, help="write a JSON line for each answer here")
    options = parser.parse_args()

    paths = sorted(
        path
        for given in options.answers
        for path in (given.rglob("*.py") if given.is_dir() else [given])
    )
    random.Random(0).shuffle(paths)
    paths = paths[: options.sample]
    answers = {path: found for path in paths if (found := extensions_in(path, options.arch))}
    if not answers:
        parser.error("no answer calls load_inline with constant arguments")
    print(f"{len(answers)} of {len(paths)} files call load_inline with constant arguments")
    with_cuda = any(extension.with_cuda for found in answers.values() for extension in found)
    rows = []
    for row in measure_all(answers, ensure_prebuilt(options.cache, with_cuda), options.stock):
        rows.append(row)
        if options.rows:
            with options.rows.open("a" if len(rows) > 1 else "w") as file:
                print(json.dumps(asdict(row)), file=file)
    report(rows)


if __name__ == "__main__":
    main()
