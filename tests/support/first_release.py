"""What the first release wrote: see `tests/database/format_1/make.py`."""

import tarfile
from pathlib import Path

_ARCHIVE = Path(__file__).parents[1] / "database" / "format_1" / "store.tar.xz"


def unpacked(folder):
    """The path of the store. Its waiting fit, its exports and a dump of its push are beside it."""
    with tarfile.open(_ARCHIVE) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (file := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.extractfile(member).read())
    return folder / "store.duckdb"
