"""A typed, memory-mapped store of samples."""

from tdaug.store.loading import Store, load
from tdaug.store.saving import save
from tdaug.store.trusting import trust_plans

trust_plans()

__all__ = ["Store", "load", "save"]
