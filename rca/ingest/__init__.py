"""From exports to the store's tables."""
