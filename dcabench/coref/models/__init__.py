"""The coreference methods: their features, backends and training."""
