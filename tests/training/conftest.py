from pathlib import Path

import pytest
import torch
from PIL import Image
from tiny import photos, tiny_chain

from varlide.models.weights import save_chain


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Dark photos and tiny weights in the working folder, and the arguments that name them."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for index in range(9):
        Image.fromarray(photos()[index % 3][index * 5 :] // 4).save(f"photos/{index}.png")
    save_chain(tiny_chain(), Path("tiny.safetensors"))
    yield ["photos", "--weights", "tiny.safetensors", "--side", "64", "--batch", "1", "--device", "cpu"]
    torch.set_flush_denormal(False)  # `varlide train` sets it for the process, and hypothesis refuses that
