"""Finds, among a reply's blocks, the files that its Python builds, reads or imports."""

import posixpath
import re
from collections import deque
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from kbharness.formats.response import corrections
from kbharness.formats.response.fences import CPP_TAGS, PYTHON_TAGS, Fenced
from kbharness.formats.response.setup_script import extension_modules
from kbharness.formats.response.sources import (
    CANDIDATE_FILE,
    COMPILED_SUFFIXES,
    HEADER_SUFFIXES,
    is_inside,
)
from kbharness.formats.response.statements import has_elision

_CPP_SUFFIXES = (*COMPILED_SUFFIXES, *HEADER_SUFFIXES)
_CPP_SUFFIX = "|".join(map(re.escape, _CPP_SUFFIXES))
_NAME = rf"(?<![\w./-])[\w./-]{{1,200}}(?:{_CPP_SUFFIX}|\.py)(?![\w/])"
# A comment that holds a file's name and no sentence about it, as in `// ---- File: relu.cu ----`.
_TITLE = re.compile(
    r"^[ \t]*(?://|/\*| \*|#(?![ \t]*include)|%%writefile)[^\w\n]{0,80}"
    r"(?:(?:file|file ?name|file ?path|path|save(?: this)?(?: file)? (?:as|to))[^\w\n]{1,5})?"
    rf"(?P<name>{_NAME})(?:[^\w\n]{{0,80}}|[ \t]{{0,9}}[-:(\u2013\u2014].{{0,200}})$",
    re.MULTILINE | re.IGNORECASE,
)
_QUOTED = re.compile(rf"(?<=[\"'}}])[\w./*-]{{1,200}}(?:{_CPP_SUFFIX})(?=[\"'])")
_WORD = re.compile(r"(?<=[\"'/])[\w.-]+(?=[\"'/])")
# A folder that is joined to the name after it, as in `here / "src" / "relu.cu"`.
_JOINED = re.compile(r"(?:/ ?|join\([^\"'\n]{0,80})[\"'](\w{1,80})[\"'] ?[,/] ?[\"']")
_INCLUDE = re.compile(r"#[ \t]*include[ \t]*[<\"]([\w./-]{1,200})[>\"]")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(.{1,200})", re.MULTILINE)
_LOOKS_LIKE_CPP = re.compile(
    r"^[ \t]*(?:#[ \t]*(?:include|pragma|ifndef)\b|__global__)", re.MULTILINE
)
_GUARD = re.compile(r"#[ \t]*pragma once|#[ \t]*ifndef[ \t]+\w+_(?:CU)?H")
_VENDORS_HEADER = re.compile(r"cu(?:da|blas|dnn|fft|rand)|device_launch|(?:std\w+|math|omp)\.h|.*/")
_MAX_FILES = 200


def files_for(main: str, blocks: Iterable[Fenced]) -> tuple[dict[str, str], set[str]]:
    """Those files by their paths, and the text of each Python block that is one of them."""
    offered = _Offered(blocks)
    if offered.is_empty:
        return {}, set()
    # The words that the Python could put together into a path.
    words = set(_WORD.findall(offered.setup_script))
    files: dict[str, str] = {}
    waiting = deque([(CANDIDATE_FILE, main)])
    while waiting and len(files) < _MAX_FILES:
        user, text = waiting.popleft()
        words.update(_WORD.findall(text) if user.endswith(".py") else ())
        unnamed = []
        for path in _wanted_by(user, text, offered.named):
            if name := offered.name_for(path):
                path = _placed(name, path, words)
                if path not in files and is_inside(path) and path != CANDIDATE_FILE:
                    files[path] = offered.named[name]
                    waiting.append((path, files[path]))
            elif path.endswith(_CPP_SUFFIXES) and path not in files and is_inside(path):
                unnamed.append(path)
        # Python that holds its own C++ writes such files itself.
        if user != CANDIDATE_FILE or not re.search(r"__global__|PYBIND11_MODULE", main):
            guessed = offered.take_unnamed(unnamed)
            files |= guessed
            waiting += guessed.items()
    modules = {text for path, text in files.items() if path.endswith(".py")}
    return files, (modules | {offered.setup_script} if modules else modules)


class _Offered:
    """The blocks that could be files: the last version of each that has a name, and the rest."""

    def __init__(self, blocks: Iterable[Fenced]) -> None:
        self.named: dict[str, str] = {}
        self.setup_script = ""
        self._unnamed: list[str] = []
        for name, text in (file for block in blocks for file in _files_in(block)):
            if name.endswith(".py") and "setup(" in text and "Extension(" in text:
                self.setup_script = text
            elif posixpath.basename(name) not in ("", ".py"):
                self._add(name, text)
            elif not name and _LOOKS_LIKE_CPP.search(text) and not has_elision(text):
                self._unnamed.append(text)
        self.named = extension_modules(self.setup_script, self.named) | self.named
        self.is_empty = not (self.named or self._unnamed)
        self._by_file: dict[str, list[str]] = {}
        for name in self.named:
            self._by_file.setdefault(posixpath.basename(name), []).append(name)

    def name_for(self, path: str) -> str | None:
        """The name that has the longest ending in common with the path."""
        alike = self._by_file.get(posixpath.basename(path), [])
        return max(
            alike, key=lambda n: len(posixpath.commonprefix([n[::-1], path[::-1]])), default=None
        )

    def take_unnamed(self, paths: list[str]) -> dict[str, str]:
        """Pairs paths with the last blocks of their kind, where there are enough of those."""
        paths = [p for p in paths if _kind_of_path(p) != "header" or not _VENDORS_HEADER.match(p)]
        taken: dict[str, str] = {}
        for kind in ("cuda", "host", "header"):
            wanted = [path for path in paths if _kind_of_path(path) == kind]
            texts = [text for text in self._unnamed if _kind_of_text(text) == kind]
            if not texts and kind == "cuda" and len(paths) == 1:
                # A .cu file need not define a kernel.
                texts = [text for text in self._unnamed if _kind_of_text(text) == "host"]
            if wanted and len(texts) >= len(wanted):
                taken |= zip(wanted, texts[-len(wanted) :], strict=True)
        self._unnamed = [text for text in self._unnamed if text not in taken.values()]
        return taken

    def _add(self, name: str, text: str) -> None:
        """A later block under the same name is a new version, or else a part of the file."""
        earlier = self.named.get(name, "")
        lacks_includes = "#include" in earlier and "#include" not in text
        if earlier and (lacks_includes or has_elision(text) or len(text) < len(earlier) / 2):
            text = corrections.with_functions(earlier, text)
        if earlier or len(self.named) < _MAX_FILES:
            self.named[name] = text


def _files_in(block: Fenced) -> Iterator[tuple[str, str]]:
    """Each file's name and text. Without a name, it is "" for C++ and ".py" for Python."""
    text, is_untagged = block.text, block.tag == ""
    if block.tag in PYTHON_TAGS and not (is_untagged and _LOOKS_LIKE_CPP.search(text[:1000])):
        is_cpp = False
    elif not (is_cpp := block.tag in CPP_TAGS) and (stated := re.search(_NAME, block.info)):
        is_cpp = not stated[0].endswith(".py")
    elif not is_cpp:
        return
    titles = [one for one in _TITLE.finditer(text) if one["name"].endswith(".py") != is_cpp]
    begins = bool(titles) and text.count("\n", 0, titles[0].start()) < 3
    if begins and is_cpp and len({one["name"] for one in titles}) == len(titles) > 1:
        starts = [0, *(one.start() for one in titles[1:]), len(text)]
        for title, start, end in zip(titles, starts, starts[1:], strict=False):
            yield _tidy(title["name"]), text[start:end]
        return
    lines = [block.info, titles[0]["name"] if begins else "", *reversed(block.caption)]
    found = [[n for n in re.findall(_NAME, line) if n.endswith(".py") != is_cpp] for line in lines]
    if names := next(filter(None, found), None):
        name = next((one for one in names if _kind_of_path(one) == _kind_of_text(text)), names[0])
        # A heading may give the folder that a comment leaves out.
        paths = (one for some in found for one in some if one.endswith(f"/{name}"))
        # A notebook's magic is not a part of the file that it writes.
        yield _tidy(next(paths, name)), re.sub(r"\A%%writefile.*", "", text)
        return
    yield "" if is_cpp else ".py", text


def _wanted_by(user: str, text: str, named: Iterable[str]) -> list[str]:
    """The paths that a file names, from the top of the answer's folder."""
    if not user.endswith(".py"):
        folder = posixpath.dirname(user)
        paths = [_tidy(posixpath.join(folder, one)) for one in _INCLUDE.findall(text)[:_MAX_FILES]]
        return list(dict.fromkeys(paths))
    paths, text = [], _JOINED.sub(r'"\1/', text)
    for path in map(
        _tidy, _QUOTED.findall(text)[:_MAX_FILES] + _INCLUDE.findall(text)[:_MAX_FILES]
    ):
        folder, pattern = posixpath.split(path)
        if "*" not in path:
            paths.append(path)
        elif pattern.count("*") == 1 and "*" not in folder:
            names = (name for name in map(posixpath.basename, named) if fnmatchcase(name, pattern))
            paths += [posixpath.join(folder, name) for name in names]
    for package, names in _IMPORT.findall(text)[:_MAX_FILES]:
        modules = [package, *(f"{package}.{one}" for one in re.findall(r"[\w.]+", names))]
        paths += [f"{one.strip('.').replace('.', '/')}.py" for one in modules if one.strip(".")]
    return list(dict.fromkeys(paths))[: 5 * _MAX_FILES]


def _placed(name: str, wanted: str, words: set[str]) -> str:
    """Where a block goes. A folder around the whole answer, which replies often name, is cut."""
    *folders, file = name.split("/")
    while folders and folders[0] not in words:
        del folders[0]
    return "/".join([*folders, file]) if folders and not wanted.endswith(name) else wanted


def _tidy(path: str) -> str:
    return re.sub(r"^(?:\.{0,2}/)+", "", posixpath.normpath(path))


def _kind_of_path(path: str) -> str:
    return (
        "header" if path.endswith(HEADER_SUFFIXES) else "cuda" if path.endswith(".cu") else "host"
    )


def _kind_of_text(text: str) -> str:
    if _GUARD.search(text):
        return "header"
    return "cuda" if "__global__" in text or "<<<" in text else "host"
