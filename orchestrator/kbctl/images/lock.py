"""images.lock.json: for each platform, its base and its image by digest."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from kbctl.common.config import mapping, parse
from kbctl.images import registry
from kbctl.images.reference import BASE_LABEL, ImageReference, require_our_format
from kbharness.common.files import read_text, write_atomically
from kbharness.errors import UserError

DEFAULT_PATH = Path("images.lock.json")


@dataclass(frozen=True)
class Locked:
    """A platform's entry in the lock file: its base and its image, by digest."""

    base: str | None = None
    image: str | None = None
    # The digest of the image for each processor architecture.
    architectures: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if any(name and "@sha256:" not in name for name in (self.base, self.image)):
            raise ValueError("a locked image needs a digest")


def read_lock(path: Path) -> dict[str, Locked]:
    try:
        entries = mapping(json.loads(read_text(path)), str(path))
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error
    return {name: parse(Locked, entry, f"{path}: {name}") for name, entry in entries.items()}


def write_lock(path: Path, entries: dict[str, Locked]) -> None:
    content = {name: asdict(entry) for name, entry in sorted(entries.items())}
    write_atomically(path, f"{json.dumps(content, indent=2)}\n".encode())


def lock_base(base: ImageReference, earlier: Locked) -> Locked:
    return replace(earlier, base=str(registry.resolve(base).reference))


def lock_image(image: ImageReference, base: ImageReference) -> Locked:
    """The base is the one that the image says it was built on, if it says so by digest."""
    resolved = registry.resolve(image)
    for variant in resolved.variants.values():
        require_our_format(image, variant.labels)
    built_on = {variant.labels.get(BASE_LABEL, "") for variant in resolved.variants.values()}
    if len(built_on) > 1:
        raise UserError(f"The architectures of {image} have different bases. Build them again.")
    digests = {name: variant.digest for name, variant in resolved.variants.items()}
    locked = Locked(image=str(resolved.reference), architectures=digests)
    stated = built_on.pop()
    return replace(locked, base=stated) if "@sha256:" in stated else lock_base(base, locked)
