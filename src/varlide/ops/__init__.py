"""The equations, as pure functions on N×C×H×W tensors."""
