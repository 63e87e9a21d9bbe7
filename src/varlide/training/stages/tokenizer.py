"""The multi-scale residual VQ tokenizer learns to describe clean pictures."""

from torch import Tensor
from torch.nn import functional

from varlide.evaluation.metrics import psnr
from varlide.models.chain import Chain
from varlide.models.tokenizer import SHRINK, STRIDE
from varlide.ops.tiling import from_windows, to_windows
from varlide.training.chance import Dice
from varlide.training.objective import Outcome
from varlide.training.stages.base import Photos, Stage


class TokenizerStage(Stage):
    def __init__(self, chain: Chain, photos: Photos, count: int) -> None:
        super().__init__(chain, photos, count, STRIDE * chain.backbone.window)
        self.train_only(chain.backbone.tokenizer)

    def batch(self, validation: bool) -> Tensor:
        crops = self.crops(validation)
        return crops * Dice.like(crops).uniform(0.3, 1.5).clamp(max=1)

    def forward(self, pictures: Tensor) -> Outcome:
        tokenizer, window = self.chain.backbone.tokenizer, self.chain.backbone.window
        quantiser = tokenizer.quantiser
        latent = to_windows(tokenizer.encode(pictures), window)
        fixed = latent.detach()
        sums = quantiser.sums(quantiser.tokenise(fixed))
        fit = sum(functional.mse_loss(so_far, fixed) for so_far in sums) / len(sums)
        commitment = functional.mse_loss(latent, sums[-1].detach())
        # Every code is drawn to the residual nearest to it, so that none goes unused.
        unused = quantiser.distances(fixed - sums[-2].detach()).amin((0, 1)).mean() / latent.shape[-1]

        target = functional.avg_pool2d(pictures, SHRINK)
        quantised, continuous = (
            tokenizer.decode(from_windows(tokens, window, window))
            for tokens in (latent + (sums[-1] - latent).detach(), latent)
        )
        reconstruction = functional.l1_loss(quantised, target) + functional.l1_loss(continuous, target)
        loss = reconstruction + fit + 0.25 * commitment + 0.1 * unused
        figures = {"psnr": psnr(quantised, target).mean(), "spread": latent.std()}
        return Outcome(loss, figures, (target, quantised))
