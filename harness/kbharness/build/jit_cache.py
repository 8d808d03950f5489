"""Carries what a JIT compiler has built for an answer from one sweep to the next."""

import io
from pathlib import Path
from zipfile import ZipFile

# Triton's index files hold absolute paths, and each process has a folder of its own.
_PLACE = b"<jit cache>"


def pack(folder: Path) -> bytes:
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for path in filter(Path.is_file, folder.rglob("*")):
            content = path.read_bytes()
            if path.suffix == ".json":
                content = content.replace(bytes(folder), _PLACE)
            archive.writestr(str(path.relative_to(folder)), content)
    return packed.getvalue()


def unpack(packed: bytes, folder: Path) -> None:
    with ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(folder)
    for path in folder.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(_PLACE, bytes(folder)))
