"""Vectors to out-of-sample class probabilities."""
