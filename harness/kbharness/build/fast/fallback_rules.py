"""The rules for falling back to the stock build, where the fast one might disagree with it.

The fast headers declare a subset of what torch's declare. So the two builds can differ only over
a name that is left out, and those names are listed with the prebuilt headers.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kbharness.build.extension import Extension
from kbharness.build.fast.names import GLOBAL, MACROS, code_of, declarations, words

# A name qualified by one of these may be found in the others, through torch's using-directives.
_SEARCHED = {"torch": ("torch", "at", "c10"), "at": ("at", "c10"), "py": ("pybind11",)}
# Where argument-dependent lookup may find an unqualified function.
_ARGUMENT_NAMESPACES = ("at", "c10", "std", "torch")

# Flags that could break a header which only the stock build reads, or the runtime's ABI.
_RISKY_FLAG = re.compile(
    r"(?<![\w-])(?:-fno-(?:rtti|exceptions)|--?Werror|-pedantic-errors|-include|--pre-include"
    r"|-fpack-struct|-fshort-\w+|-fabi-version|-nostdinc|-stdlib"
    r"|--?std[= ]\w+\+\+2[^0a])"
)
_NEWER_STANDARD = re.compile(r"-std[= ]\w+\+\+2")
_TORCH_INCLUDE = re.compile(r"#\s*include\s*[<\"](?:torch|ATen|pybind11)/")
_QUALIFIED = re.compile(r"(?=\b(\w+)\s*::\s*(\w+))")
# The list of left-out names has these namespaces, but an answer gets whatever it names in them.
_ON_DEMAND = re.compile(r"\btorch::(?:nn::functional|fft(?=::)|special(?=::))\b")
_USING_NAMESPACE = re.compile(r"\busing\s+namespace\s+[\w:]*?(\w+)\s*;")

_ERROR = re.compile(
    r"^(?P<file>[^\s:(][^:(\n]*)(?:\(\d+\)|(?::\d+)+): "
    r"(?:fatal |catastrophic )?error\b(?P<text>.*)",
    re.MULTILINE,
)
_TOOL_ERROR = re.compile(
    r"^(?:nvcc fatal|ptxas (?:.*; )?(?:error|fatal)|(?:\S*(?:\+\+|cc|cc1plus)): (?:fatal )?error)"
    r"(?!.*(?:thrust|signal))",
    re.MULTILINE,
)
# Errors that a missing definition, specialisation or operator would explain.
_MAY_BE_OURS = re.compile(
    r"incomplete|before deduction|undefined type|undefined template|(?i:pybind11)|kbharness|deleted"
    r"|operator ?\"?(?:<<|>>)|(?:no operator|no match for|invalid operands to binary).*std::"
    r"|is not a template"
)
# Types in operator signatures that the fast headers define only on demand.
_DECLARED_ONLY = re.compile(r"\b(?:TensorIndex|IListRef|I\w*TensorListRef|c10::List)\b")
_STANDARD_TOO_OLD = re.compile(r"#error .*C\+\+\d\d")
# What SYCL forbids in a kernel is reported inside its own headers.
_AGAINST_SYCL = re.compile(r"provide a kernel name|SYCL kernel cannot|invalid kernel name")
_NEVER_OURS = re.compile(r"redefinition of|has already been defined|unresolved overloaded function")
_UNDECLARED = re.compile(
    r"identifier \"(\w+)\" is undefined|'(\w+)' (?:was not declared|has not been|does not name)"
    r"|no arguments to '(\w+)'"
    r"|(?:undeclared identifier|unknown type name|no template named) '(\w+)'(?! in namespace)"
)
_NO_OVERLOAD = re.compile(r"function(?: template)? \"(\w+)\" matches|call to '(\w+)[(']")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


@dataclass(frozen=True)
class HiddenNames:
    """What torch's headers have and the fast ones lack."""

    # By the last part of the namespace's name, which is all that an answer may spell out.
    declared: dict[str, set[str]]
    # Every word of torch's headers, since a macro of that name could break them.
    words: set[str]

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        declared = {scope: set(names.split()) for scope, names in saved["declared"].items()}
        return cls(declared, set(saved["words"].split()))

    def save(self, path: Path) -> None:
        declared = {scope: " ".join(sorted(names)) for scope, names in self.declared.items()}
        path.write_text(json.dumps({"declared": declared, "words": " ".join(sorted(self.words))}))

    def within(self, *scopes: str) -> set[str]:
        searched = {name for scope in scopes for name in _SEARCHED.get(scope, (scope,))}
        return set().union(*(self.declared.get(scope, ()) for scope in searched))


def fallback_before_building(extension: Extension, hidden: HiddenNames) -> str | None:
    """Why even a successful fast build could not be trusted, if there is a reason."""
    flags = _flags_of(extension)
    if risky := _RISKY_FLAG.search(flags):
        return f"the flag {risky[0]}"
    clashes = hidden.words.intersection(re.findall(r"-D\s*(\w+)", flags))
    for text in extension.files.values():
        code = code_of(text)
        declared = declarations(code)
        opened = _USING_NAMESPACE.findall(code)
        clashes |= words(code) & hidden.within(MACROS) - declared[MACROS]
        clashes |= declared[GLOBAL] & hidden.within(GLOBAL, *opened)
        for namespace in declared.keys() - {GLOBAL, MACROS}:
            clashes |= declared[namespace] & hidden.within(namespace.rpartition("::")[2])
        clashes |= hidden.words & _macros_before_torch(text)
        # Such a name would silently resolve to its namesake in `at`.
        in_torch = {name for scope, name in _qualified(code) if scope == "torch"}
        clashes |= in_torch & hidden.declared["torch"]
    return f"the name {min(clashes)}" if clashes else None


def names_an_error(log: str) -> bool:
    """Whether a compiler said what is wrong, which one that was killed does not."""
    return bool(_ERROR.search(log) or _TOOL_ERROR.search(log))


def fallback_after_error(log: str, extension: Extension, hidden: HiddenNames) -> str | None:
    """Why the stock build might not fail as this compile step did, if there is a reason.

    Only the first error counts, since later ones may be its consequences.
    """
    error = _ERROR.search(log)
    if error is None:
        return None if _TOOL_ERROR.search(log) else "a failure with no error message"
    message, code = error["text"], code_of("\n".join(extension.files.values()))
    if _STANDARD_TOO_OLD.search(message) or _AGAINST_SYCL.search(message):
        return None
    if not any(error["file"].endswith(f"/{name}") for name in extension.files):
        return f"an error in {Path(error['file']).name}"
    if "No such file or directory" in message or _NEVER_OURS.search(message):
        return None
    if _MAY_BE_OURS.search(message) or _DECLARED_ONLY.search(log):
        return f"the error{message}"
    # The list of names is for torch's default standard. A later one has more in each header.
    if _NEWER_STANDARD.search(_flags_of(extension)) and "std" in words(message):
        return "an error under another C++ standard"
    missing = set()
    if unqualified := _UNDECLARED.search(message) or _NO_OVERLOAD.search(message):
        name = "".join(unqualified.groups(""))
        scopes = [GLOBAL, *_USING_NAMESPACE.findall(code)]
        if re.search(rf"\b{name}\s*[(<]", code):
            scopes += _ARGUMENT_NAMESPACES
        missing |= {name} & hidden.within(*scopes)
    if not _UNDECLARED.search(message):
        # Some messages name nothing, and some name what only a macro's expansion spells out.
        missing |= {name for scope, name in _qualified(code) if name in hidden.within(scope)}
        quoted = words(" ".join(_QUOTED.findall(_ON_DEMAND.sub("", message))))
        missing |= quoted & hidden.within(*quoted)
    return f"the name {min(missing)}" if missing else None


def _qualified(code: str) -> list[tuple[str, str]]:
    """Each name that follows `::`, with the scope before it."""
    return _QUALIFIED.findall(_ON_DEMAND.sub("", code))


def _flags_of(extension: Extension) -> str:
    return " ".join(extension.cflags + extension.cuda_cflags + extension.sycl_cflags)


def _macros_before_torch(text: str) -> set[str]:
    last = max((match.start() for match in _TORCH_INCLUDE.finditer(text)), default=0)
    return declarations(code_of(text[:last]))[MACROS]
