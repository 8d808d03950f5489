"""Applies a later block that corrects a part of an answer, such as its kernel alone."""

import re
from collections.abc import Iterator

from kbharness.formats.response.statements import (
    Statement,
    defined_by,
    has_elision,
    providers,
    statements_of,
)

# Comments, whose braces do not count, and the head of a C++ function up to its opening brace.
_CPP_TOKEN = re.compile(
    r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
    r"|\b(?P<name>\w+)\s*\((?P<parameters>[^(){};]*)\)\s*\{|[{}]"
)
_KEYWORDS = ("if", "for", "while", "switch", "catch", "constexpr")
_MAX_FUNCTIONS = 50


def with_python(
    code: list[Statement], block: list[Statement], needed: set[str]
) -> list[Statement] | None:
    """The code with the block's definitions in place of its own, or None if it corrects nothing.

    A definition takes the place of the one that it corrects, so that a build which follows a
    source string gets the new string. The block's other statements come along if they are needed.
    """
    places = {name: at for at, one in enumerate(code) if not one.is_import for name in one.defines}
    corrected = needed & places.keys()
    if any(one.is_elided for one in block):
        return None
    if not any(one.is_substantial and one.defines & corrected for one in block):
        return None
    kept = providers(block, corrected | (needed - defined_by(code)))
    imports = {one.text.strip() for one in code if one.is_import}
    replacements: dict[int, list[Statement]] = {}
    added: list[Statement] = []
    for one in (block[at] for at in sorted(kept)):
        if one.text.strip() not in imports:
            added.append(one)
        if not one.is_import and (known := one.defines & places.keys()):
            place = min(places[name] for name in known)
            replacements.setdefault(place, []).extend(added)
            added = []
    replacements[min(replacements)] += added
    return [new for at, old in enumerate(code) for new in replacements.get(at, [old])]


def with_cpp(code: list[Statement], block: str) -> list[Statement]:
    """The code with the bodies of the block's C++ functions in place of those in its strings."""
    # The text goes into a Python string as it is, where these would change their meaning.
    if re.search(r"\\|\"\"\"|'''", block):
        return code
    text = "\n".join(one.text for one in code)
    corrected = with_functions(text, block)
    return code if corrected is text else statements_of(corrected) or code


def with_functions(text: str, block: str) -> str:
    """The text with the bodies of the block's C++ functions in place of its own.

    A function must have the same name and parameters as exactly one of the text's, and the block
    must bring no other function, since nothing says where that would go.
    """
    if has_elision(block) or re.search(r"(?://|/\*)[ \t]*\.\.\.", block):
        return text
    old, new = list(_functions(text)), dict(_functions(block))
    heads = [head for head, _ in old]
    if not 0 < len(new) <= _MAX_FUNCTIONS or any(heads.count(head) != 1 for head in new):
        return text
    for head, body in reversed(old):
        if head in new:
            text = text[: body.start] + block[new[head]] + text[body.stop :]
    return text


def _functions(source: str) -> Iterator[tuple[str, slice]]:
    """The name and parameters of each outermost function, and the place of its body."""
    head, start, depth = "", 0, 0
    for token in _CPP_TOKEN.finditer(source):
        if token[0].startswith("/"):
            continue
        if depth:
            depth += -1 if token[0] == "}" else 1
            # Doubled braces belong to a format string, into which plain C++ cannot go.
            if not depth and not source.startswith("{{", start):
                yield head, slice(start, token.end())
        elif token["name"] and token["name"] not in _KEYWORDS:
            head = f"{token['name']}({''.join(token['parameters'].split())})"
            start, depth = token.end() - 1, 1
