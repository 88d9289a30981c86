"""Files to typed tables: formats, the typing of columns, and profiles."""
