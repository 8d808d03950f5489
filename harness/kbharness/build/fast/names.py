"""Finds the names that C++ text mentions and declares, without parsing it."""

import re
from collections import defaultdict

# Where `declarations` files macros and names of the global namespace.
MACROS = "#"
GLOBAL = ""

_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'""", re.DOTALL
)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*(define|undef)[ \t]+(\w+)", re.MULTILINE)
_NAMESPACE_HEAD = re.compile(r"(\binline\s+)?\bnamespace\b\s*([\w:]*)[^;]*$")
_TRANSPARENT_HEAD = re.compile(r'\bextern\s*""\s*$|\benum\b(?!\s+(?:class|struct)\b)[^;()]*$')
_BRACKETED = re.compile(r"\([^()]*\)|<[^<>;{]*>")
_DECLARATOR = re.compile(r"(?<![\w:])([A-Za-z_]\w*)\s*(?:[@=;{\[,]|:(?!:))")
_KEYWORDS = {"const", "decltype", "delete", "final", "noexcept", "operator", "static_assert"}
_USING = re.compile(r"\busing\s+[\w:]*::(\w+)\s*;")


def code_of(text: str) -> str:
    """The text with its comments removed and its literals emptied."""
    return _COMMENT_OR_LITERAL.sub(lambda match: " " if match[0][0] == "/" else '""', text)


def words(code: str) -> set[str]:
    return set(_WORD.findall(code))


def declarations(code: str) -> dict[str, set[str]]:
    """The macros, and the names declared directly in each namespace. Errs towards too many."""
    found: dict[str, set[str]] = defaultdict(set)
    for directive, name in _DEFINE.findall(code):
        if directive == "define":
            found[MACROS].add(name)
        else:
            found[MACROS].discard(name)
    for namespace, text in _text_by_namespace(_DIRECTIVE.sub("", code)).items():
        count = 1
        while count:
            text, count = _BRACKETED.subn(lambda match: "@" if match[0][0] == "(" else " ?", text)
        found[namespace].update(_DECLARATOR.findall(text), _USING.findall(text))
        found[namespace] -= _KEYWORDS
    return found


def _text_by_namespace(code: str) -> dict[str, str]:
    """What stands directly in each namespace, without the bodies of classes and functions."""
    pieces: dict[str, list[str]] = defaultdict(list)
    # The namespace that each open brace declares into, or None inside a body.
    scopes: list[str | None] = [GLOBAL]
    parts = re.split(r"([{}])", code)
    for text, brace in zip(parts[::2], [*parts[1::2], "}"], strict=True):
        scope = scopes[-1]
        if scope is not None:
            pieces[scope].append(text)
        if brace == "}":
            if len(scopes) > 1:
                scopes.pop()
        elif scope is None:
            scopes.append(None)
        else:
            head = text[text.rfind(";") + 1 :]
            if opened := _NAMESPACE_HEAD.search(head):
                for name in filter(None, opened[2].split("::")):
                    pieces[scope].append(name)
                    scope = scope if opened[1] else f"{scope}::{name}".removeprefix("::")
            elif not _TRANSPARENT_HEAD.search(head):
                scope = None
            scopes.append(scope)
    return {scope: ";".join([*texts, ""]) for scope, texts in pieces.items()}
