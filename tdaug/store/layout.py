"""The files of a store, and the JSON that describes them."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

from tdaug.errors import DataError

FORMAT = "tdaug-store"
VERSION = 1
DESCRIPTION = "store.json"
TENSORDICT_META = "meta.json"
UNFINISHED = "unfinished"
"""The folder in which the shards are written, with the ``JOB`` that is writing them."""
JOB = "job.json"
LOCK = "lock"
OFFSET_BYTES = 8

_OWN_FILE = re.compile(r"(values|offsets)-\d+\.memmap|(store|meta|job)\.json(\.tmp)?")


def values_file(folder: Path, shard: int) -> Path:
    return folder / f"values-{shard:05}.memmap"


def offsets_file(folder: Path, shard: int) -> Path:
    return folder / f"offsets-{shard:05}.memmap"


def own_files(folder: Path) -> list[Path]:
    """The files in a folder that a store would have written, and so may remove."""
    return sorted(path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name))


def is_being_replaced(folder: Path) -> bool:
    """Whether a whole new store has begun to move in. It counts from then on, and not the old."""
    return all((place / DESCRIPTION).is_file() for place in (folder, folder / UNFINISHED))


def current(path: Path) -> Path:
    """Where a file of a store is now: it may not have been moved into its place yet."""
    waiting = path.parent / UNFINISHED / path.name
    return waiting if is_being_replaced(path.parent) and waiting.is_file() else path


def describes_a_store(path: Path) -> bool:
    """Whether a file is one of ours, of any version."""
    return path.is_file() and f'"{FORMAT}"'.encode() in path.read_bytes()


def write_description(path: Path, fields: dict[str, Any]) -> None:
    description = {"format": FORMAT, "version": VERSION, **fields}
    _write_json(path, {**description, "checksum": _checksum(description)})


def read_description(path: Path) -> dict[str, Any]:
    try:
        description = json.loads(path.read_bytes())
    except ValueError as error:
        raise DataError(f"{path} is damaged: {error}.") from None
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise DataError(f"{path} is damaged, or does not describe a tdaug store.")
    if description.get("version") != VERSION:
        raise DataError(
            f"{path} has format version {description.get('version')}, and this tdaug reads "
            f"version {VERSION}. A store from a newer release needs an upgrade of tdaug."
        )
    fields = {key: value for key, value in description.items() if key != "checksum"}
    if description.get("checksum") != _checksum(fields):
        raise DataError(f"{path} is damaged: it was changed after it was written.")
    return description


def write_tensordict_meta(folder: Path, shards: list[dict[str, Any]]) -> None:
    """What ``TensorDict.load_memmap`` needs to open the flat arrays."""
    meta: dict[str, Any] = {"shape": [], "device": "cpu"}
    meta["_type"] = "<class 'tensordict._td.TensorDict'>"
    for number, shard in enumerate(shards):
        for path, dtype, length in (
            (values_file(folder, number), "torch.uint8", shard["bytes"]),
            (offsets_file(folder, number), "torch.int64", shard["samples"] + 1),
        ):
            meta[path.stem] = {"device": "cpu", "shape": [length], "dtype": dtype}
    _write_json(folder / TENSORDICT_META, meta)


def sync_folder(folder: Path) -> None:
    """Have the renames in a folder survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def _write_json(path: Path, content: dict[str, Any]) -> None:
    """The file appears whole or not at all."""
    draft = path.with_name(path.name + ".tmp")
    with draft.open("wb") as file:
        file.write(json.dumps(content, indent=1).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)
