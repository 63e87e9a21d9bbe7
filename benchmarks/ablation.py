"""Print the ablation table: what the scores become when one stage is switched off or misled."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from skimage import data
from without_transformer import compare_trainings

from varlide import Restorer
from varlide.evaluation.datasets import find_dataset
from varlide.evaluation.scoring import evaluate_dataset
from varlide.models.blur import BlurField
from varlide.models.transformer import Prediction
from varlide.models.vicm import overview_features
from varlide.ops.curves import STEPS

COLUMNS = {"psnr": ".2f", "psnr_m": ".2f", "ssim_m": ".4f"}


def fixed_steps(restorer: Restorer) -> None:
    vicm = restorer.chain.vicm
    vicm.forward = partial(vicm.forward, steps=torch.full((1,), float(STEPS), device=restorer.device))


def constant_scores(restorer: Restorer) -> None:
    restorer.assessor = lambda views: torch.full((len(views), 2), 0.5, device=views.device)


def vlm_scores(restorer: Restorer) -> None:
    restorer.assessor = Restorer.load(assessor="vlm").assessor


def no_frequency_rope(restorer: Restorer) -> None:
    restorer.chain.backbone.transformer.mix_logit.fill_(-torch.inf)


def no_vgpm(restorer: Restorer) -> None:
    restorer.chain.vgpm.register_forward_hook(lambda _module, inputs, outputs: (inputs[0], outputs[1]))


def another_prediction(restorer: Restorer) -> Prediction:
    transformer, seen = restorer.chain.backbone.transformer, []
    hook = transformer.register_forward_hook(lambda _module, _inputs, prediction: seen.append(prediction))
    restorer(data.astronaut())
    hook.remove()
    return seen[0]


def foreign_tokens(restorer: Restorer) -> None:
    """The transformer and the decoder get the tokens that were predicted for another photo."""
    transformer = restorer.chain.backbone.transformer
    tokens = [logits.argmax(-1) for logits in another_prediction(restorer).logits]

    def forced(prefix, start, quantiser, _choose):
        windows = torch.arange(len(prefix)) % len(tokens[0])
        return transformer.forced(prefix, start, quantiser, [scale[windows] for scale in tokens])

    transformer.forward = forced


def no_latent(restorer: Restorer) -> None:
    restorer.chain.backbone.from_latent.weight.zero_()


def no_refiner(restorer: Restorer) -> None:
    restorer.chain.backbone.refiner.register_forward_hook(lambda _module, _inputs, residual: 0 * residual)


def no_statistics_head(restorer: Restorer) -> None:
    vicm = restorer.chain.vicm
    vicm.forward = lambda overview, visibility: vicm.curves(
        vicm.predict(overview_features(overview), visibility)
    )


def no_coupling(restorer: Restorer) -> None:
    def uncouple(_module, _inputs, curves):
        return curves._replace(tone=curves.tone._replace(coupling=0 * curves.tone.coupling))

    restorer.chain.vicm.register_forward_hook(uncouple)


def no_view(restorer: Restorer) -> None:
    def hide(_module, inputs):
        picture, field = inputs
        return picture, BlurField(0 * field.correction, *field[1:])

    restorer.chain.backbone.register_forward_pre_hook(hide)


CHANGES: dict[str, Callable[[Restorer], None]] = {
    "the whole chain": lambda _restorer: None,
    "8 curve steps, not n_v": fixed_steps,
    "constant scores of 0.5": constant_scores,
    "the VLM's scores": vlm_scores,
    "λ = 0": no_frequency_rope,
    "VGPM off": no_vgpm,
    "another picture's tokens": foreign_tokens,
    "no tokens and no refiner": no_latent,
    "no refiner": no_refiner,
    "no statistics head": no_statistics_head,
    "no coupling of the channels": no_coupling,
    "no deconvolved view": no_view,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sets", type=Path, nargs="+", help="folders that `varlide eval` reads, with references"
    )
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--photos", type=Path, help="also train on these, with and without the transformer")
    parser.add_argument("--steps", type=int, default=1200, help="of each of those trainings")
    arguments = parser.parse_args()
    print(
        "| Change |",
        " | ".join(f"{path.name}: {' / '.join(COLUMNS)}" for path in arguments.sets),
        "| Pictures worse : better |",
    )
    print("|---" * (2 + len(arguments.sets)) + "|")
    turns: list[float] = []
    unchanged: dict[tuple[int, str], float] = {}
    for name, change in CHANGES.items():
        restorer = Restorer.load(arguments.weights)
        if not turns:
            mix = restorer.chain.backbone.transformer.mix.item()
            restorer.chain.vgpm.register_forward_hook(
                lambda *call: turns.append(call[2][1].abs().mean().item())
            )
        change(restorer)
        results = [evaluate_dataset(find_dataset(path), restorer) for path in arguments.sets]
        cells = [
            " / ".join(format(result.summary[key], style) for key, style in COLUMNS.items())
            for result in results
        ]
        each = {
            (at, row.name): row.figures["psnr_m"] for at, result in enumerate(results) for row in result.rows
        }
        unchanged = unchanged or each
        worse = sum(each[picture] < unchanged[picture] - 0.005 for picture in each)
        better = sum(each[picture] > unchanged[picture] + 0.005 for picture in each)
        print(f"| {name} |", " | ".join(cells), f"| {worse} : {better} |", flush=True)
    print(f"\nλ is {mix:.3f}; VGPM turns the phase by {sum(turns) / len(turns):.1e} rad on average.")
    if arguments.photos:
        compare_trainings(arguments.photos, arguments.weights, arguments.steps)


if __name__ == "__main__":
    main()
