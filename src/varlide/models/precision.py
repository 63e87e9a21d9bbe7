"""Which number format the heavy networks run in. Curves and Fourier transforms stay in float32."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Precision:
    device_type: str = "cpu"
    bfloat16: bool = False

    @staticmethod
    def best_for(device: torch.device) -> "Precision":
        """bfloat16 where the hardware multiplies in it; emulated, it is slower than float32."""
        if device.type == "cuda":
            return Precision("cuda", torch.cuda.get_device_capability(device)[0] >= 8)
        return Precision(
            "cpu", device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
        )

    def fast(self) -> torch.autocast:
        return torch.autocast(self.device_type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)
