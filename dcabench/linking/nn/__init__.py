"""The local models and the scorer that neural linkers share."""
