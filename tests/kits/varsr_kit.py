"""A tiny random VARSR, and its checkpoints in the published layout."""

import torch

from varlide.models.quantiser import QuantiserConfig
from varlide.models.varsr.backbone import Varsr
from varlide.models.varsr.checkpoint import MIX, published_name
from varlide.models.varsr.config import VarsrConfig

TINY = VarsrConfig(
    depth=2,
    quantiser=QuantiserConfig(codes=32, channels=4, sides=(1, 2, 4), filters=(0, 1, None)),
    autoencoder_widths=(32, 32, 32, 32, 64),
    prefix_widths=(4, 8, 8, 8, 16),
    refiner_width=16,
    refiner_depth=2,
)
"""Its windows are 64 px."""
SECTIONS = {"VQVAE.pth": "vae_local", "VARSR.pth": "var_wo_ddp"}


def tiny_varsr():
    torch.manual_seed(0)
    model = Varsr(TINY).requires_grad_(False)
    for name, parameter in model.named_parameters():
        if name != MIX:
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model


def write_checkpoints(model, folder, change=lambda _file, _tensors: None):
    autoencoder = {"quantize.ema_vocab_hit_SV": torch.ones(3, 32)}
    transformer = {
        "lvl_1L": torch.tensor([[0] * 17 + [1] * 4 + [2] * 16]),
        "attn_bias_for_masking": torch.zeros(1, 1, 37, 37),
        **{f"blocks.{index}.attn.zero_k_bias": torch.zeros(128) for index in range(2)},
    }
    for name, tensor in model.state_dict().items():
        if name != MIX:
            part = autoencoder if name.startswith(("autoencoder", "quantiser")) else transformer
            part[published_name(name)] = tensor.view(1, -1, 1, 1) if "sharpness" in name else tensor
    folder.mkdir(exist_ok=True)
    for (file, section), tensors in zip(SECTIONS.items(), (autoencoder, transformer), strict=True):
        change(file, tensors)
        torch.save({"epoch": 1, "trainer": {section: tensors}}, folder / file)
    return folder
