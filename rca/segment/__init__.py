"""From the store's tables to one row for each unit."""
