"""All of DuckDB."""
