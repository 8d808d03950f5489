"""An answer's files in its scratch folder: writing them, and collecting them for a compiler."""

import io
import linecache
import re
import sys
from pathlib import Path
from types import ModuleType

from kbharness.compat.inline import record_inline_sources
from kbharness.formats.extension import INCLUDED
from kbharness.formats.response.sources import COMPILED_SUFFIXES, HEADER_SUFFIXES, Sources

_INCLUDE = re.compile(r"^([ \t]*#[ \t]*include[ \t]*[<\"])([^>\"\n]+)", re.MULTILINE)
_TORCH_HEADER = "#include <torch/extension.h>"
_COMMENTS_FIRST = re.compile(rf"(?:[ \t]*(?://.*)?\n){{1,50}}{_TORCH_HEADER}")


class SourceFiles:
    """The files of one candidate process, whose working folder is also its temporary one."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch.resolve()
        # Temporary files can be damaged, so what is still in memory is not read back from them.
        self._inline = record_inline_sources()
        self._listed_folders: set[str] = set()

    def write(self, sources: Sources, name: Path, module: ModuleType) -> str:
        """Lay the answer out, with its main file under `name`, and return where that one is."""
        home = Path(sources.main_path).parent
        for path, text in sources.others.items():
            self._write(self._scratch / path, text)
            self._listed_folders.add(path.partition("/")[0])
        if sources.others:
            # It can import its other modules as a script would, or as a part of a package.
            sys.path[:0] = [str(self._scratch / home), str(self._scratch)]
            module.__path__ = [str(self._scratch)]
            module.__package__ = ".".join([module.__name__, *home.parts])
        return self._write(self._scratch / home / name, sources.main)

    def owns(self, path: str | Path) -> bool:
        """What the user has opened to the answer is linked from here, and is not the answer's."""
        return Path(path).resolve().is_relative_to(self._scratch)

    def name_of(self, path: Path) -> str:
        """Where a file or folder goes in the compiler's folder. It is the same in every process."""
        builds = (source.parent.resolve() for source in self._inline)
        if build := next(filter(path.is_relative_to, builds), None):
            return str(path.relative_to(build))
        if not self.owns(path):
            return path.name
        parts = path.relative_to(self._scratch).parts
        # A folder that the answer has made may have a random name.
        is_made = parts and parts[0] not in self._listed_folders
        return str(Path(*parts[1:] if is_made and (self._scratch / parts[0]).is_dir() else parts))

    def collect(self, sources: list[Path], include_folders: list[Path]) -> dict[str, str]:
        """The sources, the headers beside them, and whatever those include of the answer's."""
        inline = {path.resolve(): text for path, text in self._inline.items()}
        sources = [source.resolve() for source in sources]
        folders = [*include_folders, *(source.parent for source in sources)]
        beside = (path for folder in folders for path in sorted(folder.glob("*")))
        found = list(dict.fromkeys([*sources, *(p for p in beside if p.suffix in HEADER_SUFFIXES)]))
        files = {}
        # The list grows as it is read.
        for path in found:
            text = inline.get(path) or path.read_text(encoding="utf-8")
            for line in reversed(list(_INCLUDE.finditer(text))):
                if included := self._own_file(line[2], [path.parent, *include_folders]):
                    found += [] if included in found else [included]
                    text = text[: line.end()] + _mark(included, sources) + text[line.end() :]
            if path in sources and _COMMENTS_FIRST.match(text):
                # The precompiled header serves only a file that begins with it.
                text = f"{_TORCH_HEADER} {text}"
            files[self.name_of(path) + _mark(path, sources)] = text
        self._inline.clear()
        return files

    def _own_file(self, name: str, folders: list[Path]) -> Path | None:
        paths = ((folder / name).resolve() for folder in folders)
        return next((path for path in paths if self.owns(path) and path.is_file()), None)

    def _write(self, path: Path, text: str) -> str:
        # A link to one of the user's files or folders may be in the way.
        for place in (*reversed(path.parents), path):
            if self._scratch in place.parents and place.is_symlink():
                place.unlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        # Without a time of change, this copy is used whatever becomes of the file.
        lines = io.StringIO(text, newline=None).readlines()
        linecache.cache[str(path)] = (len(text), None, lines, path.name)
        return str(path)


def _mark(path: Path, sources: list[Path]) -> str:
    return INCLUDED if path.suffix in COMPILED_SUFFIXES and path not in sources else ""
