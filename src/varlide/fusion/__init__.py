"""Aligning frames of one scene, and averaging them where they agree. NumPy and OpenCV only."""
