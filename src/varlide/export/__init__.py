"""The chain as one ONNX graph."""
