"""One sample as one self-describing record: a checksum, a JSON header, then its bytes."""

import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from tensordict import LazyStackedTensorDict

from tdaug import roles
from tdaug.containers import Batch, assemble, flatten
from tdaug.datasets.wrapping import as_sample
from tdaug.keys import canonical
from tdaug.resolve import find_roles
from tdaug.store.values import Encoder, decode, padding

_PREFIX = struct.Struct("<II")
"""The checksum of everything after the prefix, and the length of the header."""
_BLOCK = 4096


def encode_record(sample: Any, index: int) -> tuple[bytearray, set[str]]:
    """The record of sample number ``index``, and the names of the classes that it holds."""
    encoder = Encoder()
    header = _describe(sample, encoder) | {"types": sorted(encoder.types)}
    text = json.dumps(header, separators=(",", ":")).encode()
    record = bytearray().join([bytes(_PREFIX.size), text, padding(len(text)), *encoder.chunks])
    _PREFIX.pack_into(record, 0, _checksum(np.frombuffer(record, np.uint8), index), len(text))
    return record, encoder.types


def stated_checksum(record: Any) -> int:
    return _PREFIX.unpack_from(record)[0]


def read_header(
    record: np.ndarray, index: int, verify: bool = True
) -> tuple[dict[str, Any], np.ndarray] | None:
    """A record's header and its bytes, or None if this is not the intact record ``index``."""
    if len(record) <= _PREFIX.size:
        return None
    checksum, length = _PREFIX.unpack_from(record.data)
    if verify and checksum != _checksum(record, index):
        return None
    end = _PREFIX.size + length
    try:
        header = json.loads(record[_PREFIX.size : end].tobytes().decode())
    except ValueError:  # the length is wrong
        return None
    return header, record[end + len(padding(end)) :]


def decode_record(
    header: dict[str, Any], data: np.ndarray, types: Mapping[str, Any], lend: bool = False
) -> Any:
    """With ``lend``, the large leaves of a Sample may be views of ``data``."""
    if "members" in header:
        members = [decode_record(member, data, types) for member in header["members"]]
        return Batch(*members, stack_dim=header["stack_dim"], stack_dim_name=header["name"])
    leaves, carried = (
        {canonical(key): decode(value, data, types, lend) for key, value in header.get(field, ())}
        for field in ("leaves", "roles")
    )
    nodes = {canonical(key): torch.Size(size) for key, size in header.get("nodes", ())}
    device = torch.device("cpu") if "device" in header else None
    size = header.get("batch_size", ())
    return assemble(leaves, nodes, carried, size, header.get("names"), device)


def _describe(item: Any, encoder: Encoder) -> dict[str, Any]:
    if isinstance(item, LazyStackedTensorDict):
        members = [_describe(member, encoder) for member in item.tensordicts]
        return {"members": members, "stack_dim": item.stack_dim, "name": item.names[item.stack_dim]}
    sample = as_sample(item)
    leaves, nodes = flatten(sample)
    carried = sample.roles
    described = []
    for key, finding in find_roles(leaves, (), carried, {}).items():
        try:
            described.append(
                (key, encoder.encode(leaves[key], isinstance(finding.role, roles.Mask)))
            )
        except TypeError as error:
            raise TypeError(f"{key!r} cannot be stored: {error}.") from None
    header = {
        "leaves": described,
        "nodes": list(nodes.items()),
        "roles": [(key, encoder.encode(role)) for key, role in carried.items()],
        "batch_size": sample.batch_size,
        "names": sample.names if any(sample.names) else None,
        "device": sample.device and "cpu",
    }
    return {field: value for field, value in header.items() if value}


def _checksum(record: np.ndarray, index: int) -> int:
    """A CRC of the sums of whole blocks, which is many times faster than one of every byte."""
    body = record[_PREFIX.size :]
    whole = len(body) // _BLOCK * _BLOCK
    sums = body[:whole].view("<u8").reshape(-1, _BLOCK // 8).sum(axis=1)
    return zlib.crc32(body[whole:].data, zlib.crc32(sums.data, index & 0xFFFFFFFF))
