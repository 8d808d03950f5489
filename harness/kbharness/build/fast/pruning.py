"""Writes copies of torch's biggest headers, cut down to the names that one extension uses.

Everything kept is torch's own text, so overloads, defaults and inline code are the stock ones.
"""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch.utils.cpp_extension import include_paths

from kbharness.build.fast.names import code_of, declarations, words

NATIVE = Path(__file__).parent / "native"
# Where the compiler finds them. conda-forge keeps them in the environment's own `include`.
TORCH_INCLUDE = next(
    (folder for folder in map(Path, include_paths()) if (folder / "ATen").is_dir()),
    Path(include_paths()[0]),
)

# What the two umbrella headers keep for every answer.
_ATEN_HEADERS = (
    "ATen/Context.h",
    "ATen/DeviceGuard.h",
    "ATen/Dispatch.h",
    "ATen/Formatting.h",
    "ATen/Functions.h",
    "ATen/TensorOperators.h",
    "c10/core/InferenceMode.h",
)
_TORCH_HEADERS = ("torch/cuda.h", "torch/types.h", "torch/enum.h")

# Many variables are called `tensor`, and the function of that name is costly.
_TENSOR_CALL = r"tensor(?=\s*\()"

# Headers that torch's umbrellas bring in, and ours only for code that matches the pattern.
_ATEN_ON_DEMAND = {
    "ATen/TensorIndexing.h": r"indexing|index_put_?|index(?=\s*\(\s*[^\s)])",
    "ATen/core/IListRef.h": "cat|cat_out",
    "ATen/core/List.h": "List",
    "c10/util/accumulate.h": "multiply_integers|sum_integers",
    "chrono": "chrono",
    "iomanip": "setprecision|setw",
    "iostream": "cout|cerr",
    "list": "std::list",
    "map": "map|multimap",
    "numeric": "accumulate|inner_product|iota|partial_sum|gcd|lcm",
    "set": "set|multiset",
    "thread": "std::thread|this_thread",
    "unordered_set": "unordered_set",
    "c10/util/Logging.h": f"TORCH_CHECK_(?:EQ|NE|LT|LE|GT|GE)|{_TENSOR_CALL}",
}
_TORCH_ON_DEMAND = {
    "ATen/Parallel.h": r"parallel_for|parallel_reduce|get_num_threads|get_thread_num|omp_\w+",
    "queue": "queue|priority_queue",
    "torch/fft.h": r"fft(?=\s*::)",
    "torch/special.h": r"special(?=\s*::)",
}
_NEEDS_THRUST = re.compile(r"(?i:complex)|\b(?:thrust|cub|cutlass|cute)\b|<cuda/|(?<!:)\bcuda::")

# The folder of the C++ frontend, which is on the include path too.
_FRONTEND = "torch/csrc/api/include"
_FACTORIES = "torch/csrc/autograd/generated/variable_factories.h"
_DATA_CONTAINER = f"{_FRONTEND}/torch/detail/TensorDataContainer.h"
# The frontend's headers that wrap operators in inline functions.
_WRAPPERS = re.compile(r"torch/(?:fft|special|nn/functional(?:/\w+)?|nn/options/\w+)\.h")
_WITH_TENSOR_CODE = re.compile(
    r"(?!ATen/(?:ATen|Functions|ops/|core/TensorB))(?:ATen|torch/csrc)(?:/\w+)+\.\w+"
    rf"|{_WRAPPERS.pattern}"
)
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]*[<\"](.+?)[>\"].*\n?", re.MULTILINE)
_OPERATOR_INCLUDE = re.compile(r"^#include <ATen/ops/(?P<name>\w+?)(?:_ops)?\.h>\n", re.MULTILINE)
_METHOD_DEFINITION = re.compile(
    r"^(?://.*\n)?inline .* Tensor::(?P<name>\w+)\(.*\{\n +return at::_ops::.*\n\}\n", re.MULTILINE
)
_METHOD_DECLARATION = re.compile(
    r"^  (?!T )[^ /(][^(\n]* (?P<name>\w+)\(.*\) const;\n", re.MULTILINE
)
_FUNCTION = re.compile(
    r"^(?:template <.*>\n)?inline [^(\n]* (?P<name>\w+)\((?:.*\n)+?\}\n", re.MULTILINE
)
# In an outlined header, a macro that is undefined again has been expanded and is dead text.
_DEAD_MACRO = re.compile(r"^#define (\w+)\(.*[^\\\n]$(?=[\s\S]*^#undef \1$)", re.MULTILINE)
_VARIANT = re.compile(r"^__dispatch_|(?:_symint)?(?:_outf?)?$")


@dataclass(frozen=True)
class Headers:
    """Torch's headers, with the copies in the `outlined` folder, if given, taking their place."""

    outlined: Path | None = None

    def read(self, header: str) -> str:
        """The header's text; empty if there is no such header."""
        for folder in filter(None, [self.outlined, TORCH_INCLUDE, TORCH_INCLUDE / _FRONTEND]):
            if os.path.isfile(folder / header):
                return (folder / header).read_text(encoding="utf-8")
        return ""

    def prune(self, source: str | None, folder: Path) -> str:
        """Writes headers for the source text, and returns the compiler flags that select them.

        With None every operator stays, which shows all that an answer can get by naming it.
        """
        code = code_of(source or "")
        mentioned = words(code)
        frontend = [*_TORCH_HEADERS, *_demanded(_TORCH_ON_DEMAND, code)]
        frontend += self.functional(mentioned) if "nn" in mentioned else []
        included = _INCLUDE.findall(source or "")
        if _demanded({_DATA_CONTAINER: _TENSOR_CALL}, code):
            included.append(_DATA_CONTAINER)
        else:
            mentioned.discard("tensor")
        wrappers = _needed_wrappers(self._texts([*frontend, *included]), mentioned)
        # They expect all of ATen, as the answer's own code does.
        in_wrappers = code_of("\n".join(wrappers.values()))
        aten = [*_ATEN_HEADERS, *_demanded(_ATEN_ON_DEMAND, code + in_wrappers)]
        if "globalContext" in in_wrappers:
            aten.append(str(TORCH_INCLUDE / "ATen/Context.h"))
        texts = self._texts([*aten, *frontend, *included]) | wrappers
        mentioned.update(*map(_calls, texts.values()))
        wanted = None if source is None else mentioned

        headers = {
            "ATen/ATen.h": self._umbrella("ATen/ATen.h", aten),
            "torch/all.h": self._umbrella(f"{_FRONTEND}/torch/all.h", frontend),
            **self._tensor_class(wanted),
            **self._functions(wanted),
            **wrappers,
        }
        for name, text in headers.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        lean = None if _NEEDS_THRUST.search(code) else NATIVE / "lean"
        return search_flags(folder, NATIVE / "include", lean, self.outlined)

    def functional(self, names: set[str]) -> list[str]:
        """The headers of `torch::nn::functional` that declare any of these names."""
        # This one opens the namespace, and costs little.
        headers = ["torch/nn/functional/linear.h"]
        for path in sorted((TORCH_INCLUDE / _FRONTEND).glob("torch/nn/functional/*.h")):
            header, options = (f"torch/nn/{kind}/{path.name}" for kind in ("functional", "options"))
            declared = declarations(code_of(self.read(options) + self.read(header)))
            if names & declared["torch::nn::functional"]:
                headers.append(header)
        return headers

    def _umbrella(self, header: str, includes: list[str]) -> str:
        """The header with other includes. Its check of the C++ standard stays."""
        lines = ["#define AT_PER_OPERATOR_HEADERS", *(f"#include <{name}>" for name in includes)]
        return "\n".join([_INCLUDE.sub("", self.read(header)), *lines, ""])

    def _tensor_class(self, wanted: set[str] | None) -> dict[str, str]:
        body = self.read("ATen/core/TensorBody.h")
        generated = {match["name"] for match in _METHOD_DEFINITION.finditer(body)}
        by_hand = _METHOD_DECLARATION.sub("", _METHOD_DEFINITION.sub("", body))
        is_wanted = _matcher(None if wanted is None else wanted | _calls(by_hand))
        body = _keep(_METHOD_DEFINITION, is_wanted, body)
        body = _keep(
            _METHOD_DECLARATION, lambda name: name not in generated or is_wanted(name), body
        )
        operators = _keep(_OPERATOR_INCLUDE, is_wanted, self.read("ATen/MethodOperators.h"))
        return {
            "ATen/core/TensorBody.h": f"#ifndef KBHARNESS_PRECOMPILED\n{body}\n#endif\n",
            "ATen/MethodOperators.h": operators,
        }

    def _functions(self, wanted: set[str] | None) -> dict[str, str]:
        is_wanted = _matcher(wanted)
        headers = {
            name: _keep(_FUNCTION, is_wanted, _keep(_OPERATOR_INCLUDE, is_wanted, self.read(name)))
            for name in ("ATen/Functions.h", _FACTORIES)
        }
        if not is_wanted("tensor"):
            headers[_FACTORIES] = headers[_FACTORIES].replace(f"#include <{_DATA_CONTAINER}>", "")
        return headers

    def _texts(self, headers: list[str]) -> dict[str, str]:
        """These headers and their includes, where their inline code may call an operator."""
        texts: dict[str, str] = {}
        while headers:
            header = headers.pop()
            # An answer may include any path, and `Path.is_file` raises for a closed or long one.
            is_ours = os.path.isfile(NATIVE / "include" / header)
            if header not in texts and not is_ours and _WITH_TENSOR_CODE.fullmatch(header):
                texts[header] = self.read(header)
                headers += _INCLUDE.findall(texts[header])
        return texts


def search_flags(*folders: Path | None) -> str:
    return " ".join(f"-isystem {shlex.quote(str(folder))}" for folder in folders if folder)


def _demanded(table: dict[str, str], code: str) -> list[str]:
    return [header for header, use in table.items() if re.search(rf"\b(?:{use})\b", code)]


def _calls(text: str) -> set[str]:
    return set(re.findall(r"\b(\w+)\(", _DEAD_MACRO.sub("", code_of(text))))


def _needed_wrappers(texts: dict[str, str], names: set[str]) -> dict[str, str]:
    """The frontend's headers among these, with only the named functions and those they call."""
    wrappers = {name: text for name, text in texts.items() if text and _WRAPPERS.fullmatch(name)}
    while True:
        kept = {name: _keep(_FUNCTION, names.__contains__, text) for name, text in wrappers.items()}
        # A call of a template has its arguments before the parenthesis.
        used = words(code_of("\n".join(kept.values())))
        if used <= names:
            return kept
        names = names | used


def _matcher(wanted: set[str] | None) -> Callable[[str], bool]:
    """Matches by operator, so that `add_` also brings `add`, `add_out` and their header."""

    def operator_of(name: str) -> str:
        return _VARIANT.sub("", name).strip("_")

    operators = {operator_of(name) for name in wanted or ()}
    return lambda name: wanted is None or operator_of(name) in operators


def _keep(pattern: re.Pattern[str], is_wanted: Callable[[str], bool], text: str) -> str:
    return pattern.sub(lambda match: match[0] if is_wanted(match["name"]) else "", text)
