"""The Python API. Data in memory becomes a table directly, and is then checked as a file would be."""
