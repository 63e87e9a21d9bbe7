"""The paper's reference-free training, and adapting to a camera."""
