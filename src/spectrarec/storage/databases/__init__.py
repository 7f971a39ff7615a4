"""Reading from, and writing to, PostgreSQL, SQLite and DuckDB."""
