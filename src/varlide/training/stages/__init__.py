"""The objectives that pre-train each part of the chain on clean photos."""
