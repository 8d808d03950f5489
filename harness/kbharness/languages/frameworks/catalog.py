"""What kbctl knows of each framework that an answer in any language may turn to."""

import ast
import importlib.util
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass

from kbharness.common.versions import installed
from kbharness.compat.frameworks import NVRTC_COMPILER, TRITON_COMPILER
from kbharness.formats.response.sources import Sources
from kbharness.platforms.cuda import toolkit_home


@dataclass(frozen=True, kw_only=True)
class Framework:
    """A way to compile and launch kernels other than through `load_inline`."""

    name: str
    # What an answer imports, and what `pip install` takes to provide that.
    module: str
    package: str = ""
    # A pattern for the dotted names, with imports resolved, by which an answer makes a kernel.
    makes_kernel: str
    # The functions that compile, each as "module:name". Their time counts as building.
    compilers: tuple[str, ...] = ()
    # A pattern for "<the names of an exception's classes>: <its text>" if the code was refused.
    rejection: str = ""
    # A program that it runs, which comes in the CUDA toolkit or as the package nvidia-cuda-<name>.
    program: str = ""
    platforms: tuple[str, ...] = ("cuda",)
    # The language of its answers, if it has one to itself.
    language: str = ""

    def lack(self) -> str | None:
        """A sentence that names what is missing, if anything is."""
        with suppress(ImportError):
            if importlib.util.find_spec(self.module) and self._has_program():
                return None
        return f"{self.name} is not installed. Install it: pip install '{self.package}'."

    def _has_program(self) -> bool:
        if not self.program or installed(f"nvidia-cuda-{self.program}"):
            return True
        return any(shutil.which(self.program, path=at) for at in (None, f"{toolkit_home()}/bin"))


TILELANG = Framework(
    name="TileLang",
    module="tilelang",
    package="kbctl[tilelang]",
    language="tilelang",
    platforms=("cuda", "cpu"),
    makes_kernel=r"tilelang\..*\b(prim_func|jit|compile)",
    compilers=("tilelang.cache.kernel_cache:KernelCache.cached",),
)
CUTE = Framework(
    name="CuTe DSL",
    module="cutlass",
    package="kbctl[cute]",
    language="cute",
    makes_kernel=r"cutlass\.cute\.(\w+\.)?kernel",
    compilers=("cutlass.base_dsl.dsl:BaseDSL.compile_and_cache",),
)
HELION = Framework(
    name="Helion",
    module="helion",
    package="kbctl[helion]",
    language="helion",
    platforms=("cuda", "cpu"),
    makes_kernel=r"helion\.(\w+\.)?(kernel|jit|aot_kernel)",
)
TRITON = Framework(
    name="Triton",
    module="triton",
    package="kbctl[triton]",
    language="triton",
    platforms=("cuda", "cpu"),
    makes_kernel=r"triton\.(experimental\.gluon\.)?jit",
    compilers=(TRITON_COMPILER,),
)
FRAMEWORKS = (
    *(TILELANG, CUTE, HELION, TRITON),
    Framework(
        name="CuPy",
        module="cupy",
        package="cupy-cuda13x",
        makes_kernel=r"cupy\.(Raw|Elementwise|Reduction)(Kernel|Module)|cupyx\.jit\.rawkernel",
        compilers=("cupy.cuda.compiler:_compile_module_with_cache",),
        rejection=r"\bCompileException\b.*: ",
    ),
    Framework(
        name="numba",
        module="numba",
        package="numba-cuda",
        makes_kernel=r"numba\.cuda\.(jit|reduce)",
        compilers=("numba.cuda.dispatcher:CUDADispatcher.compile",),
        rejection=r"\b(TypingError|LoweringError|Unsupported\w*Error)\b.* NumbaError\b.*: ",
    ),
    Framework(
        name="numba",
        module="numba",
        package="numba",
        makes_kernel=r"numba\.(n?jit|(gu)?vectorize)",
        compilers=("numba.core.dispatcher:Dispatcher.compile",),
        platforms=("cpu",),
    ),
    Framework(
        name="cuTile",
        module="cuda.tile",
        package="cuda-tile[tileiras]",
        makes_kernel=r"cuda\.tile\.kernel",
        compilers=("cuda.tile._compile:compile_tile",),
        rejection=r"^(?!.*Internal).*\bTileError\b.*: ",
        program="tileiras",
    ),
    Framework(
        name="NVRTC",
        module="torch",
        makes_kernel=r"torch\.cuda\.(_compile_kernel|_utils\._nvrtc_compile|jiterator\.\w+)",
        compilers=(NVRTC_COMPILER,),
        rejection=r": Kernel compilation failed",
    ),
    Framework(
        name="NVRTC",
        module="cuda.bindings",
        package="cuda-bindings",
        makes_kernel=r"cuda\.(bindings\.)?nvrtc\.nvrtcCompileProgram",
    ),
    Framework(
        name="cuda.core",
        module="cuda.core",
        package="cuda-core",
        makes_kernel=r"cuda\.core\.(experimental\.)?Program",
        rejection=r"\bNVRTCError\b.*: .*NVRTC_ERROR_COMPILATION",
    ),
    Framework(
        name="PyCUDA",
        module="pycuda",
        package="pycuda",
        makes_kernel=r"pycuda\..*(SourceModule|Kernel)",
        compilers=("pycuda.compiler:compile",),
    ),
    Framework(
        name="ctypes",
        module="ctypes",
        makes_kernel=r"ctypes\.(CDLL|cdll\.LoadLibrary)",
        platforms=("cuda", "cpu"),
    ),
)


def used_by(code: str) -> list[Framework]:
    """Those with which this code makes a kernel. A mere import, comment or string is not enough."""
    nodes: list[ast.AST] = []
    for path, source in Sources.of(code).files.items():
        with suppress(SyntaxError, ValueError, RecursionError):
            nodes += ast.walk(ast.parse(source)) if path.endswith(".py") else ()
    # KernelBench's answers often use the task's import of torch.
    imported = {"torch": "torch"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            imported |= {one.asname or one.name: f"{node.module}.{one.name}" for one in node.names}
        elif isinstance(node, ast.Import):
            for one in node.names:
                top = one.name.partition(".")[0]
                imported[one.asname or top] = one.name if one.asname else top
    names = {_resolved(node, imported) for node in nodes}
    return [one for one in FRAMEWORKS if any(re.fullmatch(one.makes_kernel, n) for n in names)]


def is_rejection(error: BaseException) -> bool:
    """Whether a framework's compiler has refused the answer's kernel."""
    described = f"{' '.join(kind.__name__ for kind in type(error).__mro__)}: {error}"
    return any(one.rejection and re.search(one.rejection, described[:500]) for one in FRAMEWORKS)


def _resolved(node: ast.AST, imported: dict[str, str]) -> str:
    attributes = ""
    while isinstance(node, ast.Attribute):
        attributes = f".{node.attr}{attributes}"
        node = node.value
    if isinstance(node, ast.Name) and node.id in imported:
        return imported[node.id] + attributes
    return ""
