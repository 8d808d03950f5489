"""The sources that `load_inline` assembles, which torch passes on only as files."""

from pathlib import Path

from torch.utils import cpp_extension


def record_inline_sources() -> dict[Path, str]:
    """From now on, the text of each file that `load_inline` writes is also put in this table."""
    written: dict[Path, str] = {}
    write = cpp_extension._maybe_write

    def record_and_write(filename: str, new_content: str) -> None:
        written[Path(filename)] = new_content
        # torch would first read the file of an earlier process, which may be damaged.
        Path(filename).unlink(missing_ok=True)
        write(filename, new_content)

    cpp_extension._maybe_write = record_and_write
    return written
