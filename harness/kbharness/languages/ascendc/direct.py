"""The direct launch: a JSON object of source files, with kernels that bisheng builds."""

import json
import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kbharness.build.extension import Extension, stays_inside
from kbharness.formats.response import ENTRY
from kbharness.languages.ascendc import tools
from kbharness.languages.base import CodeRejected
from kbharness.platforms.ascend import toolkit_home

_LAYOUT_FILE = ".kbctl-plan.json"
_SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx")
_MODULE = re.compile(r"PYBIND11_MODULE\s*\(\s*(?!TORCH_EXTENSION_NAME\b)(\w+)\s*,")
_OBJECT_START = re.compile(r'(?m)^[ \t]*\{(?=\s*")')
# Each costs a pass over the response, and a model stuck in a loop makes thousands.
_MAX_FAILURES = 200
# bisheng's name for the cores of each family of chips.
_ARCHITECTURES = {"ascend910b": "dav-2201", "ascend910_93": "dav-2201"}
_INCLUDES = (
    *("include", "include/experiment/runtime", "include/experiment/msprof"),
    *("compiler/tikcpp/include", "compiler/ascendc/impl/aicore/basic_api"),
    *(f"compiler/ascendc/include/basic_api/{part}" for part in ("impl", "interface")),
    *(f"compiler/ascendc/include/highlevel_api/{part}" for part in ("impl", "tiling")),
)
LIBRARIES = (
    "ascendcl",
    "platform",
    "register",
    "tiling_api",
    "ascendc_runtime",
    "runtime",
    "profapi",
)


@dataclass(frozen=True)
class BuildLayout:
    """Which of a direct launch's files are compiled how, and where the library goes."""

    kernel_sources: list[str]
    binding_sources: list[str]
    include_dirs: list[str]
    library: str


@dataclass(frozen=True)
class DirectLaunch:
    """A parsed answer: all its files, the part that is built, and the Python with ModelNew."""

    files: dict[str, str]
    project: Extension
    library: Path
    model_file: Path
    model: str


def extract(response: str) -> str | None:
    """The last object that has sources. One that does not parse is still returned."""
    found, position, failures = None, 0, 0
    while failures < _MAX_FAILURES and (start := _OBJECT_START.search(response, position)):
        begin = start.end() - 1
        try:
            value, position = json.JSONDecoder().raw_decode(response, begin)
        except (ValueError, RecursionError):
            failures += 1
            rest = response[begin:].partition("\n```")[0]
            value, position = {"sources": None} if '"sources"' in rest else {}, begin + len(rest)
        if "sources" in value:
            found = response[begin:position]
    return found


def read(code: str) -> DirectLaunch:
    try:
        return _read(json.loads(code))
    except (ValueError, RecursionError) as error:
        raise CodeRejected(f"The answer is not a valid submission: {error}.") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise CodeRejected(
            f"A field of the answer is missing or of the wrong type: {error}."
        ) from None


def build(project: Extension, chip: str, folder: Path) -> Path:
    files, root, home = dict(project.files), folder / "sources", toolkit_home()
    layout = BuildLayout(**json.loads(files.pop(_LAYOUT_FILE)))
    cores = (name for family, name in _ARCHITECTURES.items() if chip.lower().startswith(family))
    if not (architecture := next(cores, None)):
        raise tools.StepFailed(f"{tools.MISSING}a direct launch for the chip {chip}")
    write_sources(files, root)
    includes = [
        *(root / name for name in layout.include_dirs),
        *(home / name for name in _INCLUDES),
    ]
    flags = [f"--npu-arch={architecture}", "-xasc", "-std=c++17", "-fPIC"]
    flags += [f"-I{path}" for path in includes]
    objects = [folder / f"kernel{number}.o" for number in range(len(layout.kernel_sources))]
    for source, output in zip(layout.kernel_sources, objects, strict=True):
        tools.step(root, tools.tool("bisheng"), *flags, "-c", root / source, "-o", output)
    libraries = (home / f"{platform.machine()}-linux/lib64", home / "lib64")
    binding = Extension(
        project.name,
        {name: files[name] for name in layout.binding_sources},
        include_paths=[str(path) for path in includes],
        ldflags=[
            *map(str, objects),
            *(f"-L{path} -Wl,-rpath,{path}" for path in libraries),
            *(f"-l{name}" for name in (*LIBRARIES, "m", "dl")),
        ],
    )
    library = tools.build_binding(binding, root)
    return tools.archive(folder / "built.zip", {Path(layout.library): library})


def write_sources(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _read(submission: Any) -> DirectLaunch:
    files = {_inside(item["path"]): item.get("content", "") + "" for item in submission["sources"]}
    if len(files) < len(submission["sources"]):
        raise ValueError("two sources have one path")
    if clash := next((up for name in files for up in Path(name).parents if str(up) in files), None):
        raise ValueError(f"{clash} is both a file and a folder")
    options = submission.get("build", {})

    def listed(field: str, inferred: list[str]) -> list[str]:
        return [_inside(name) for name in options.get(field) or inferred]

    sources = sorted(name for name in files if name.endswith(_SOURCE_SUFFIXES))
    binds = [n for n in sources if Path(n).name == "pybind11.cpp" or "PYBIND11_MODULE" in files[n]]
    bindings = listed("binding_sources", binds)
    kernels = listed("kernel_sources", [name for name in sources if name not in bindings])
    if not (bindings and kernels):
        raise ValueError("it needs a source with PYBIND11_MODULE, and another with kernels")
    entry = submission.get("entry", {}).get("model", f"{ENTRY}.py::{ENTRY}")
    model_file, separator, model_class = entry.partition("::")
    if not (separator and model_class.isidentifier()):
        raise ValueError(f"entry.model is {entry!r}, not FILE::CLASS")
    if absent := [name for name in [*bindings, *kernels, _inside(model_file)] if name not in files]:
        raise ValueError(f"{absent[0]} is not among its sources")
    names = {name for binding in bindings for name in _MODULE.findall(files[binding])}
    if len(names) > 1 and not options.get("module_name"):
        raise ValueError(f"it defines several modules: {', '.join(sorted(names))}")
    module = options.get("module_name") or next(iter(names), "benchmark_ops")
    if not module.isidentifier():
        raise ValueError(f"{module!r} cannot name a module")
    build_dir = _inside(options.get("build_dir") or str(Path(bindings[0]).parent / "build"))
    folders = sorted({".", *(str(Path(name).parent) for name in files)})
    layout = BuildLayout(
        kernels, bindings, listed("include_dirs", folders), f"{build_dir}/{module}.so"
    )
    # Answers that differ only in their Python share one build.
    python = {name for name in files if name.endswith(".py")} - {*bindings, *kernels}
    built = {name: text for name, text in files.items() if name not in python}
    project = Extension(module, built | {_LAYOUT_FILE: json.dumps(asdict(layout))}, is_project=True)
    model = files[_inside(model_file)] + f"\n{ENTRY} = {model_class}\n" * (model_class != ENTRY)
    return DirectLaunch(files, project, Path(layout.library), Path(model_file), model)


def _inside(name: str) -> str:
    if not stays_inside(name):
        raise ValueError(f"the path {name} leaves the answer's folder")
    return str(Path(name))
