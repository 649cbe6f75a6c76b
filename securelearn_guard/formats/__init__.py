"""Bytes to a table and back."""
