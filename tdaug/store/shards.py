"""Writing one shard, and finding how much of one was written before an interruption.

Shards are written with ordinary writes. Through a memory map, a full disk is a bus error.
"""

import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tdaug.store import layout
from tdaug.store.job import Job
from tdaug.store.records import read_header, stated_checksum


@dataclass
class Shard:
    """A run of consecutive samples, and the part of it that is safely on disk."""

    folder: Path
    number: int
    indices: range
    samples: int = 0
    bytes: int = 0
    first: int = 0
    """The checksum of the first record, which ties the files to their description."""
    checksum: int = 0
    types: set[str] = field(default_factory=set)

    @property
    def files(self) -> tuple[Path, Path]:
        return (
            layout.values_file(self.folder, self.number),
            layout.offsets_file(self.folder, self.number),
        )

    def summary(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("samples", "bytes", "first", "checksum")}

    def progress(self) -> int:
        """How many samples any process has written so far."""
        offsets = self.files[1]
        return max(offsets.stat().st_size // layout.OFFSET_BYTES - 1, 0) if offsets.exists() else 0

    def recover(self) -> None:
        """Count the records that an earlier run left intact."""
        for row in range(min(self.progress(), len(self.indices)) if self.files[0].exists() else 0):
            record = self.stored(row)
            found = read_header(np.frombuffer(record, np.uint8), self.indices[row])
            if found is None:
                return
            self._count(record, found[0]["types"])

    def stored(self, row: int) -> Any:
        values, offsets = self.files
        start, end = np.fromfile(offsets, "<i8", 2, offset=row * layout.OFFSET_BYTES).tolist()
        if not 0 <= start < end <= values.stat().st_size:
            return b""
        return np.fromfile(values, np.uint8, end - start, offset=start).data

    def finish(self, job: Job) -> "Shard":
        """Write the records after the ones counted, in place of whatever follows those."""
        if not (self.folder / layout.JOB).exists():
            raise FileNotFoundError(
                f"{self.folder} is not visible to this worker. Save to a shared file system."
            )
        for path in self.files:
            path.touch()
        with self.files[0].open("r+b") as values, self.files[1].open("r+b") as offsets:
            values.truncate(values.seek(self.bytes))
            offsets.truncate(offsets.seek(self.samples * layout.OFFSET_BYTES))
            offsets.write(self.bytes.to_bytes(layout.OFFSET_BYTES, "little"))
            for record, types in job.records(self.indices[self.samples :]):
                values.write(record)
                values.flush()
                self._count(record, types)
                offsets.write(self.bytes.to_bytes(layout.OFFSET_BYTES, "little"))
                offsets.flush()
            for file in (values, offsets):
                file.flush()
                os.fsync(file.fileno())
        return self

    def _count(self, record: Any, types: Iterable[str]) -> None:
        if not self.samples:
            self.first = stated_checksum(record)
        self.samples += 1
        self.bytes += len(record)
        self.checksum = zlib.crc32(stated_checksum(record).to_bytes(4, "little"), self.checksum)
        self.types.update(types)
