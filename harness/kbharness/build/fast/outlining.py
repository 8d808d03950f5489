"""Moves the bodies of torch's inline host functions out of its core headers.

nvcc parses a file three times and has no precompiled headers. Most of that time goes to the
templates that these bodies instantiate, so answers get declarations and the runtime gets the code.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from kbharness.build.fast.pruning import TORCH_INCLUDE

_CORE_HEADER = re.compile(r"(?:c10/core|c10/util|ATen/core)/.*|ATen/TensorOperators\.h")
# The copies are preprocessed for the host, so a header that differs on the device stays as it is.
_DEVICE_CODE = re.compile(r"C10_(?:HOST_)?DEVICE\b|__CUDA(?!_VER)|CUDA_KERNEL|__device__")
_LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)

_OPAQUE = re.compile(r"""^#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.MULTILINE)
_PUNCTUATION = re.compile(r"[(){};#]")
_PREAMBLE = re.compile(r"(?:\s|(?:public|protected|private)\s*:)*")
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)|\[\[.*?\]\]", re.DOTALL)
_SCOPE = re.compile(r"\s*(?:(?P<namespace>namespace)\s+\w|(?:class|struct)\b[^()]*$)")
_INITIALIZERS = re.compile(r"\)\s*(?:noexcept\s*)?(:)(?!:)")
_FUNCTION = re.compile(
    r"[^=(]*?(?<![\w:~])(?:operator\s*[^\w\s]+|~?\w+)\s*\(.*\)"
    r"(?:\s|&|const|noexcept|override|final)*",
    re.DOTALL,
)
_MUST_STAY = re.compile(
    r"\b(?:template|constexpr|consteval|auto|friend|_*always_inline_*)\b|::\s*operator\b"
)


def write_outlined_headers(preprocessed: str, declaring: Path, defining: Path) -> list[str]:
    """Writes two copies of each core header in the output of `g++ -E -dD -dI`, and names them.

    One copy only declares its plain functions. The other makes the compiler emit them all.
    """
    headers = []
    for header, text in _core_headers(preprocessed).items():
        functions = list(_movable_functions(text))
        declared = defined = text
        for start, head_end, end in reversed(functions):
            head = re.sub(r"\binline\b", "", text[start:head_end])
            declared = f"{declared[:start]}{head};{declared[end:]}"
            defined = f"{defined[:start]}[[gnu::used]] {defined[start:]}"
        if functions:
            headers.append(header)
            for folder, copy in ((declaring, declared), (defining, defined)):
                (folder / header).parent.mkdir(parents=True, exist_ok=True)
                (folder / header).write_text(f"#pragma once\n{copy}", encoding="utf-8")
    return headers


def _core_headers(preprocessed: str) -> dict[str, str]:
    """Each header's own lines, with its macros expanded and its directives kept."""
    pieces = defaultdict(list)
    parts = _LINE_MARKER.split(preprocessed)
    for path, text in zip(parts[1::2], parts[2::2], strict=True):
        pieces[path].append(text)
    headers = {}
    for path, texts in pieces.items():
        header = path.removeprefix(f"{TORCH_INCLUDE}/")
        if _CORE_HEADER.fullmatch(header) and not _DEVICE_CODE.search(Path(path).read_text()):
            headers[header] = "".join(texts)
    return headers


def _movable_functions(text: str) -> Iterator[tuple[int, int, int]]:
    """Where each function starts, where its declaration ends, and where its body ends."""
    code = _OPAQUE.sub(lambda match: match[0][0].ljust(len(match[0])), text)
    in_namespace = [True]
    start = position = 0
    while mark := _PUNCTUATION.search(code, position):
        position = mark.end()
        if mark[0] == "(":
            position = _end_of_group(code, mark.start())
            continue
        if mark[0] == "}":
            in_namespace.pop()
        elif mark[0] == "{":
            preamble = _PREAMBLE.match(code, start)
            start = preamble.end() if preamble else start
            head = code[start : mark.start()]
            if scope := _SCOPE.match(_ATTRIBUTE.sub("", head)):
                in_namespace.append(bool(scope["namespace"]))
            else:
                position = _end_of_group(code, mark.start())
                if initializers := _INITIALIZERS.search(head):
                    if head.rstrip()[-1] not in ")}":
                        continue  # These braces initialise a member; the body is yet to come.
                    head = head[: initializers.start(1)]
                if _is_movable(head, in_namespace[-1]) and "#" not in code[start:position]:
                    yield start, start + len(head), position
        start = position


def _is_movable(head: str, in_namespace: bool) -> bool:
    is_local = in_namespace and re.search(r"\bstatic\b", head)
    is_function = _FUNCTION.fullmatch(_ATTRIBUTE.sub("", head))
    return bool(is_function) and not is_local and not _MUST_STAY.search(head)


def _end_of_group(code: str, start: int) -> int:
    """The position after the bracket that closes the one at `start`."""
    depth = 0
    for mark in _PUNCTUATION.finditer(code, start):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if depth == 0:
            return mark.end()
    return len(code)
