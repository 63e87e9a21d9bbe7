"""Colour spaces, ICC profiles and HDR transfer functions."""
