"""The operator project: six strings, built by msopgen's project and installed for one candidate."""

import json
import os
import re
from pathlib import Path
from typing import Any

from kbharness.build.extension import Extension
from kbharness.languages.ascendc import tools
from kbharness.languages.base import CodeRejected
from kbharness.platforms.ascend import OWN_OPERATORS

MODEL, MODULE = "model_src", "custom_ops_lib"
_DESCRIPTION, _TILING, _HOST = "project_json_src", "host_tiling_src", "host_operator_src"
_KERNEL, _BINDING = "kernel_src", "python_bind_src"
_BUILT = (_DESCRIPTION, _TILING, _HOST, _KERNEL, _BINDING)


def read(code: str, namespace: dict[str, Any]) -> tuple[Extension, str]:
    """Runs the answer, whose strings may be computed. Returns its project, and its model."""
    try:
        exec(compile(code, "answer.py", "exec", dont_inherit=True), namespace)
    except SyntaxError:
        raise
    except Exception as error:
        raise CodeRejected(f"The answer's strings cannot be made: {error!r}") from None
    if absent := [name for name in (*_BUILT, MODEL) if not isinstance(namespace.get(name), str)]:
        raise CodeRejected(f"The answer does not define {', '.join(absent)} as a string.")
    files = {name: namespace[name] for name in _BUILT}
    _require_one_operator(files[_DESCRIPTION])
    return Extension(MODULE, files, is_project=True), namespace[MODEL]


def is_one(project: Extension) -> bool:
    return set(project.files) == set(_BUILT)


def build(project: Extension, chip: str, folder: Path) -> Path:
    files, root = project.files, folder / "project"
    (folder / "operator.json").write_text(files[_DESCRIPTION], encoding="utf-8")
    options = ("-i", "operator.json", "-c", f"ai_core-{chip}", "-lan", "cpp", "-out", root)
    shims = tools.build_shims(folder)
    generated = tools.step(folder, tools.tool("msopgen"), "gen", *options, variables=shims)
    # msopgen has its own way to turn a name into snake case, and the build looks for its files.
    if not (kernel := next(root.glob("op_kernel/*.cpp"), None)):
        raise tools.StepFailed(f"\n{generated}")
    host = root / "op_host" / kernel.name
    included = re.findall(r'#\s*include\s*"(\w+_tiling\.h)"', files[_HOST])
    tiling = host.with_name(included[0] if included else f"{kernel.stem}_tiling.h")
    for stale in root.glob("op_*/*_tiling.h"):
        stale.unlink()
    for path, name in ((tiling, _TILING), (host, _HOST), (kernel, _KERNEL)):
        path.write_text(files[name], encoding="utf-8")
    _make_scripts_executable(root)
    try:
        log = tools.step(root, "bash", "build.sh", variables=shims)
        installed = _install(root, folder / "installed", log, shims)
        binding = Extension(
            MODULE,
            {"op.cpp": files[_BINDING]},
            cflags=["-O2"],
            include_paths=[str(Path(__file__).with_name("include"))],
        )
        library = tools.build_binding(binding, folder / "binding")
    except tools.StepFailed as failure:
        # The build compiles copies of the kernel, under the same name as the host's file.
        names = {f"op_host/{host.name}": _HOST, tiling.name: _TILING, kernel.name: _KERNEL}
        raise tools.StepFailed(_renamed(str(failure), names | {"op.cpp": _BINDING})) from None
    return tools.archive(folder / "built.zip", installed | {Path(library.name): library})


def _require_one_operator(description: str) -> None:
    try:
        operators = json.loads(description)
    except ValueError as error:
        raise CodeRejected(f"{_DESCRIPTION} is not JSON: {error}.") from None
    only = operators[0] if isinstance(operators, list) and len(operators) == 1 else operators
    # Of several, msopgen would ask at the terminal which to take.
    if not isinstance(only, dict) or not re.fullmatch(r"[A-Za-z]\w*", str(only.get("op", ""))):
        raise CodeRejected(f'{_DESCRIPTION} must describe one operator, with its name under "op".')


def _make_scripts_executable(root: Path) -> None:
    """The sandbox ignores chmod, so a file can be executable only from its creation."""
    for path in [*root.rglob("*.sh"), *root.rglob("*.py")]:
        if not path.is_symlink():
            content = path.read_bytes()
            path.unlink()
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o750), "wb") as file:
                file.write(content)


def _install(root: Path, target: Path, log: str, shims: dict[str, str]) -> dict[Path, Path]:
    """Runs the package's installer where CPack staged it, which needs no executable bit."""
    staged = root.glob("build_out/_CPack_Packages/*/External/custom_opp_*.run/install.sh")
    if installer := next(staged, None):
        options = ("--quiet", f"--install-path={target}")
        tools.step(installer.parent, "bash", installer, *options, variables=shims)
    vendor = target / "vendors" / OWN_OPERATORS.name
    # Without a binary of its own, CANN would run any installed operator of the same name.
    if not any(vendor.glob("op_impl/ai_core/tbe/kernel/**/*.o")):
        raise tools.StepFailed(f"\n{log}\nThe build made no kernel binary.")
    files = (path for path in vendor.rglob("*") if path.is_file())
    return {OWN_OPERATORS / path.relative_to(vendor): path for path in files}


def _renamed(log: str, names: dict[str, str]) -> str:
    for path, name in names.items():
        log = re.sub(rf"(?:(?<!\S)\S*/|(?<!\S)){re.escape(path)}(?=:\d)", name, log)
    return log
