"""VARSR, the paper's own backbone. Only `--backbone varsr` imports this package.

Layers that exist for VARSR alone carry the names that they have in its checkpoints.
"""
