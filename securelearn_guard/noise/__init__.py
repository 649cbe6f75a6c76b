"""Probabilities and labels to a share of false labels."""
