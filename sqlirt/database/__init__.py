"""All that speaks to DuckDB."""
