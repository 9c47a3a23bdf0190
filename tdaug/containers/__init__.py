"""Sample and Batch: TensorDicts that keep their leaves' types through everything."""

from typing import TypeVar

from tdaug.containers.batch import Batch
from tdaug.containers.joining import Collate, collate, members, restack
from tdaug.containers.leaves import plain, retype
from tdaug.containers.sample import Sample
from tdaug.containers.seeding import worker_salt
from tdaug.containers.tree import assemble, flatten
from tdaug.containers.upstream import untyped

__all__ = [
    "Batch",
    "Collate",
    "Sample",
    "assemble",
    "collate",
    "flatten",
    "for_caller",
    "members",
    "plain",
    "restack",
    "retype",
    "untyped",
    "worker_salt",
]

T = TypeVar("T")


def for_caller(sample: T) -> T:
    """Returns ``sample``. No call is needed: transport keeps types under ``td.map`` by itself."""
    return sample
