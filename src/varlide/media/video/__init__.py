"""Decoding and encoding clips."""
