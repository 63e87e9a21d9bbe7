"""Two-dimensional Fourier transforms of real pictures, with no complex tensors.

While a graph is exported they become products with constant matrices: onnxruntime's DFT operator
is hundreds of times slower than those.
"""

import math

import torch
from torch import Tensor


def dft_matrices(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """cos and sin of 2π·j·k / size."""
    index = torch.arange(size, device=device)
    angle = (index[:, None] * index % size) * (2 * math.pi / size)
    return angle.cos(), angle.sin()


def dft2(picture: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """The first `columns` of the transform by matrices: real and imaginary parts."""
    cos_y, sin_y = dft_matrices(picture.shape[-2], picture.device)
    cos_x, sin_x = dft_matrices(picture.shape[-1], picture.device)
    even, odd = picture @ cos_x[:, :columns], picture @ sin_x[:, :columns]
    return cos_y @ even - sin_y @ odd, -(sin_y @ even + cos_y @ odd)


def inverse_dft2(real: Tensor, imaginary: Tensor) -> Tensor:
    """`irfft2` by matrices."""
    height, columns = real.shape[-2:]
    width = 2 * (columns - 1)
    cos_y, sin_y = dft_matrices(height, real.device)
    cos_x, sin_x = dft_matrices(width, real.device)
    mirrored = torch.arange(columns, device=real.device)[:, None] % (columns - 1) > 0
    weight = (1 + mirrored.float()) / (height * width)
    even, odd = cos_y @ real - sin_y @ imaginary, sin_y @ real + cos_y @ imaginary
    return even @ (weight * cos_x[:columns]) - odd @ (weight * sin_x[:columns])


def rfft2(picture: Tensor) -> tuple[Tensor, Tensor]:
    """Real and imaginary parts of the half spectrum. The width must be even."""
    if torch.compiler.is_exporting():
        return dft2(picture, picture.shape[-1] // 2 + 1)
    spectrum = torch.fft.rfft2(picture)
    return spectrum.real, spectrum.imag


def irfft2(real: Tensor, imaginary: Tensor) -> Tensor:
    if torch.compiler.is_exporting():
        return inverse_dft2(real, imaginary)
    return torch.fft.irfft2(torch.complex(real, imaginary))


def filtered(picture: Tensor, response: Tensor, rows: slice) -> Tensor:
    """These rows of the circular convolution with the filter whose real half spectrum is `response`."""
    if torch.compiler.is_exporting():
        real, imaginary = rfft2(picture)
        return irfft2(real * response, imaginary * response)[..., rows, :]
    return torch.fft.irfft(torch.fft.ifft(torch.fft.rfft2(picture) * response, dim=-2)[..., rows, :])


def frequencies(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Cycles per pixel of a half spectrum's rows (H×1) and columns (1×W/2+1)."""
    down = (torch.arange(height, device=device) + height // 2) % height - height // 2
    return down[:, None] / height, torch.arange(width // 2 + 1, device=device)[None] / width
