"""Downloads from Hugging Face that report nothing about their user."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from varlide.errors import import_extra

_lock = threading.RLock()


@contextmanager
def without_telemetry(extra: str) -> Iterator[None]:
    """Turn the hub client's telemetry off, and afterwards put the host program's setting back.

    Its environment variable would not do, as the client reads that once, on import.
    """
    settings = vars(import_extra("huggingface_hub.constants", extra))
    with _lock:
        before, settings["HF_HUB_DISABLE_TELEMETRY"] = settings["HF_HUB_DISABLE_TELEMETRY"], True
        try:
            yield
        finally:
            settings["HF_HUB_DISABLE_TELEMETRY"] = before
