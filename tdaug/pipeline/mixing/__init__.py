"""Makes one sample of several: finds the partners, and merges pixels and objects."""
