"""Where VARSR's checkpoints come from: a folder, the Hugging Face cache, or Hugging Face."""

import logging
from pathlib import Path

from varlide.errors import VarlideError, import_extra
from varlide.models.hub import without_telemetry

REPOSITORY = "qyp2000/VARSR"
AUTOENCODER_FILE, TRANSFORMER_FILE = FILES = ("VQVAE.pth", "VARSR.pth")
_ADVICE = (
    f"get {' and '.join(FILES)} from https://huggingface.co/{REPOSITORY}, "
    "put both in one folder, and name it with --varsr-folder"
)


def find_checkpoints(folder: Path | None) -> dict[str, Path]:
    if folder is None:
        with without_telemetry("varsr"):
            return _from_hub()
    for name in FILES:
        if not (folder / name).is_file():
            raise VarlideError(f"{folder / name}: no such file; {_ADVICE}")
    return {name: folder / name for name in FILES}


def _from_hub() -> dict[str, Path]:
    hub = import_extra("huggingface_hub", "varsr")
    paths = {name: hub.try_to_load_from_cache(REPOSITORY, name) for name in FILES}
    if absent := [name for name, path in paths.items() if not isinstance(path, str)]:
        try:
            size = sum(hub.hf_hub_download(REPOSITORY, name, dry_run=True).file_size for name in absent)
            # A warning reaches stderr even in a program that has not set up logging.
            logging.getLogger(__name__).warning(
                f"Downloading {size / 1e6:,.0f} MB from {REPOSITORY} into {hub.constants.HF_HUB_CACHE}"
            )
            paths |= {name: hub.hf_hub_download(REPOSITORY, name) for name in absent}
        except Exception as error:  # the client, its HTTP library and its Xet library share no error class
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise VarlideError(f"VARSR's weights cannot be downloaded ({cause}): {_ADVICE}") from error
    return {name: Path(path) for name, path in paths.items()}
