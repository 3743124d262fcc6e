"""A reader for each format of corpus, and the handling of files that all readers share."""
