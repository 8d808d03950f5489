"""A solution's JSON from SOL-ExecBench or flashinfer-bench, written out as an ordinary answer."""

import re
from pathlib import PurePosixPath

import msgspec

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")
_CALLS_DRIVER = re.compile(r"\bcu[A-Z]\w+\s*\(")

# The task's own module is imported, since the solution may have replaced the name `Model`.
_MODEL = """

import task as _task


class ModelNew(_task.Model):
    def forward(self, *inputs):
{body}
"""
_RETURNS = "        return self.as_outputs({entry}(*inputs))"
_FILLS = """\
        outputs = self.new_outputs(*inputs)
        {entry}(*inputs, *outputs)
        return self.as_outputs(outputs)"""
_WRITE = """
import importlib, pathlib, sys, tempfile

_folder = pathlib.Path(tempfile.mkdtemp())
for _name, _text in _FILES.items():
    (_folder / _name).parent.mkdir(parents=True, exist_ok=True)
    (_folder / _name).write_text(_text, encoding="utf-8")
"""
_IMPORT = """\
sys.path.insert(0, str(_folder))
_module = importlib.import_module({module!r})
"""
_BUILD = """\
from torch.utils import cpp_extension

_module = cpp_extension.load(
    "solution",
    [str(_folder / _name) for _name in {sources!r}],
    extra_cflags={options.cflags!r},
    extra_cuda_cflags={options.cuda_cflags!r},
    extra_ldflags={ld_flags!r}{more_flags},
    extra_include_paths=[str(_folder / _name) for _name in {folders!r}]{more_paths},
    is_python_module={is_python_module},
)
"""
_TVM_FFI = (
    "import tvm_ffi\nfrom tvm_ffi import libinfo\n{build}_module = tvm_ffi.load_module(_module)\n"
)


class Source(msgspec.Struct):
    """One file of a solution. Without content, it lies beside the solution's JSON."""

    path: str
    content: str | None = None


class CompileOptions(msgspec.Struct):
    """Flags for the compilers, with SOL-ExecBench's defaults."""

    cflags: list[str] = []
    cuda_cflags: list[str] = msgspec.field(default_factory=lambda: ["-O3", "--use_fast_math"])
    ld_flags: list[str] | None = None


class Spec(msgspec.Struct):
    """How to call a solution. Its declared language is not read, since it is often wrong."""

    entry_point: str
    destination_passing_style: bool = True
    compile_options: CompileOptions | None = None


class Solution(msgspec.Struct):
    """Source files, and the function among them that solves a problem."""

    spec: Spec
    sources: list[Source]
    definition: str = ""
    author: str = ""

    def __post_init__(self) -> None:
        file, _, function = self.spec.entry_point.partition("::")
        if not function.isidentifier() or file not in (source.path for source in self.sources):
            raise ValueError("entry_point must be FILE::FUNCTION, with a file among the sources")
        for path in (PurePosixPath(source.path) for source in self.sources):
            if path.is_absolute() or ".." in path.parts:
                raise ValueError(f"the source {path} is outside the solution")

    def code(self) -> str:
        """Python that defines `ModelNew`. A solution of one Python file keeps its line numbers."""
        file, _, entry = self.spec.entry_point.partition("::")
        files = {source.path: source.content or "" for source in self.sources}
        if len(files) == 1 and file.endswith(".py"):
            code = files[file].removeprefix("\ufeff")
        else:
            module = file.removesuffix(".py").replace("/", ".")
            load = _IMPORT.format(module=module) if file.endswith(".py") else self._build(files)
            code, entry = _listed(files) + _WRITE + load, f"_module.{entry}"
        body = _FILLS if self.spec.destination_passing_style else _RETURNS
        return code + _MODEL.format(body=body.format(entry=entry))

    def _build(self, files: dict[str, str]) -> str:
        options, text = self.spec.compile_options or CompileOptions(), "\n".join(files.values())
        # The suite always links the driver, which a machine that only builds does not have.
        driver = ["-lcuda"] if _CALLS_DRIVER.search(text) else []
        uses_ffi = "tvm/ffi" in text and "PYBIND11_MODULE" not in text
        build = _BUILD.format(
            sources=[name for name in files if name.endswith(_COMPILED)],
            options=options,
            ld_flags=[flag for flag in options.ld_flags or () if flag != "-lcuda"] + driver,
            folders=sorted({str(PurePosixPath(name).parent) for name in files}),
            more_flags=" + [libinfo.find_libtvm_ffi()]" * uses_ffi,
            more_paths=" + libinfo.include_paths()" * uses_ffi,
            is_python_module=not uses_ffi,
        )
        return _TVM_FFI.format(build=build) if uses_ffi else build


def looks_like_solution(text: str) -> bool:
    return text.lstrip("\ufeff \t\r\n")[:1] == "{" and '"spec"' in text and '"sources"' in text


def parse_solution(text: str) -> Solution:
    """Raises ValueError if it is not one."""
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff"), type=Solution)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def solution_code(text: str) -> str | None:
    """The answer that a response holds, if it is a solution's JSON."""
    try:
        return parse_solution(text).code() if looks_like_solution(text) else None
    except ValueError:
        return None


def _listed(files: dict[str, str]) -> str:
    """The files as Python, with each of their lines on a line of its own, as people read them."""

    def literal(text: str) -> str:
        escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\0", "\\0")
        return f'"""\\\n{escaped}"""'

    entries = "".join(f"{name!r}: {literal(text)},\n" for name, text in files.items())
    return f"_FILES = {{\n{entries}}}\n"
