"""Sample and Batch: TensorDicts that keep their leaves' types through everything."""

from tdaug.containers import pytrees, transport  # noqa: F401  (they register our classes)
from tdaug.containers.batch import Batch
from tdaug.containers.joining import Collate, collate, members, restack
from tdaug.containers.leaves import become, plain, retype
from tdaug.containers.sample import Sample
from tdaug.containers.seeding import worker_salt
from tdaug.containers.tree import assemble, flatten
from tdaug.containers.upstream import untyped

__all__ = [
    "Batch",
    "Collate",
    "Sample",
    "assemble",
    "become",
    "collate",
    "flatten",
    "members",
    "plain",
    "restack",
    "retype",
    "untyped",
    "worker_salt",
]
