"""The methods that DCA is measured against. They register as any plug-in does."""
