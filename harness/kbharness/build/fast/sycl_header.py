"""sycl.hpp, precompiled for the host's pass over a SYCL source, where it is most of the work."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from kbharness.build.integrity import is_intact, seal
from kbharness.build.stock import run
from kbharness.common.files import locked
from kbharness.platforms import intel

# How torch begins a SYCL source, unless the answer asks it not to.
IMPLICIT_INCLUDES = b"#include <torch/types.h>\n#include <sycl/sycl.hpp>\n"


def host_compiler(prebuilt: Path) -> Path:
    """A script, since g++ takes a precompiled header only ahead of the one that icpx adds."""
    return prebuilt.with_name(f"{prebuilt.name}-sycl-{intel.compiler_version()}") / "c++"


def ensure_host_compiler(prebuilt: Path, optimised: bool = True) -> None:
    """g++ takes whichever header suits an answer's flags, and reads the text if none does."""
    script = host_compiler(prebuilt)
    header, compiler = script.with_name("sycl.h"), os.environ.get("CXX", "c++")
    wanted = [script.parent / "sycl.h.gch" / level for level in ("-O0", "-O2")[: 1 + optimised]]
    if is_intact(script.parent) and all(path.exists() for path in wanted):
        return
    with (
        locked(prebuilt.with_suffix(".lock")),
        tempfile.TemporaryDirectory(
            prefix=f"{prebuilt.name}.partial-", dir=prebuilt.parent
        ) as partial,
    ):
        if not is_intact(script.parent):
            shutil.rmtree(script.parent, ignore_errors=True)
        wanted[0].parent.mkdir(parents=True, exist_ok=True)
        if not script.exists():
            header.write_text("#include <sycl/sycl.hpp>\n")
            wrapper = Path(partial, script.name)
            wrapper.write_text(f'#!/bin/sh\nexec {compiler} -include "${{0%/*}}/sycl.h" "$@"\n')
            wrapper.chmod(0o755)
            wrapper.rename(script)
        include = shlex.quote(str(intel.require_compiler().parents[1] / "include"))
        flags = f"-isystem {include} -isystem {include}/sycl -fPIC -std=c++20 -x c++-header"
        for path in (path for path in wanted if not path.exists()):
            made = Path(partial, "made")
            run(f"{compiler} {flags} {path.name} sycl.h -o {shlex.quote(str(made))}", script.parent)
            # Empty if the compiler failed, so that it is not tried again for every answer.
            made.touch()
            made.rename(path)
        seal(script.parent)
