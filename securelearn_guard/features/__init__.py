"""A table to vectors."""
