"""Memory between runs: findings' states, fixes and notices."""
