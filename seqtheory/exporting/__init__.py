"""Models as files that need no seqtheory."""
