"""The multi-scale residual VQ tokenizer learns to describe pictures and their degradations."""

from torch import Tensor
from torch.nn import functional

from varlide.evaluation.metrics import psnr
from varlide.models.chain import Chain
from varlide.models.tokenizer import COLOURS, STRIDE, token_target
from varlide.ops.curves import solve_trim, trim
from varlide.ops.tiling import from_windows, to_windows
from varlide.training.chance import BatchRng
from varlide.training.degrade import SCENE_MARGIN, degrade
from varlide.training.objective import StepResult
from varlide.training.replay import ReplayBuffer, Sample
from varlide.training.stages.base import Photos, Stage


class TokenizerStage(Stage):
    replayable = False

    def __init__(self, chain: Chain, photos: Photos, count: int) -> None:
        super().__init__(chain, photos, count, STRIDE * chain.backbone.window)
        self.buffer = ReplayBuffer(lambda: self._generate(validation=False), uses=32, size=64 * count)
        self.train_only(chain.backbone.tokenizer)

    def _generate(self, validation: bool) -> Sample:
        """VICM may be untrained yet, so a plain curve brightens the pictures."""
        pictures = degrade(self.crops(validation, SCENE_MARGIN))[:3]
        gain = solve_trim(pictures[0][..., ::4, ::4], BatchRng.like(pictures[0]).uniform(0.1, 0.5)).clamp(
            min=1
        )
        return (token_target(*(trim(picture, gain) for picture in pictures)),)

    def batch(self, validation: bool) -> Tensor:
        return (self._generate(validation) if validation else self.buffer.draw(self.count))[0]

    def forward(self, target: Tensor) -> StepResult:
        tokenizer, window = self.chain.backbone.tokenizer, self.chain.backbone.window
        quantiser = tokenizer.quantiser
        latent = to_windows(tokenizer.encode(target), window)
        fixed = latent.detach()
        sums = quantiser.sums(quantiser.tokenise(fixed))
        fit = sum(functional.mse_loss(partial_sum, fixed) for partial_sum in sums) / len(sums)
        commitment = functional.mse_loss(latent, sums[-1].detach())
        # Every code is drawn to the residual nearest to it, so that none goes unused.
        unused = quantiser.distances(fixed - sums[-2].detach()).amin((0, 1)).mean() / latent.shape[-1]

        quantised, continuous = (
            tokenizer.decode(from_windows(tokens, window, window))
            for tokens in (latent + (sums[-1] - latent).detach(), latent)
        )
        reconstruction = functional.l1_loss(quantised, target) + functional.l1_loss(continuous, target)
        loss = reconstruction + fit + 0.25 * commitment + 0.1 * unused
        figures = {"psnr": psnr(quantised, target).mean(), "spread": latent.std()}
        return StepResult(loss, figures, (target[:, :COLOURS], quantised[:, :COLOURS]))
