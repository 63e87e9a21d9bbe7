"""Print the ablation table: what the scores become when one stage is switched off or misled."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from scenes import spoil
from skimage import data

from varlide import Restorer
from varlide.engine import deblurring, denoising, hand_path
from varlide.evaluation.datasets import find_dataset
from varlide.evaluation.scoring import evaluate_dataset
from varlide.models.blur import BlurField
from varlide.models.transformer import Prediction
from varlide.ops.curves import STEPS


def always_shaken(restorer: Restorer) -> None:
    restorer.chain.judge.register_forward_hook(lambda _module, _inputs, odds: odds.clamp(min=1))


def fewest_steps(_restorer: Restorer) -> None:
    patch.object(hand_path, "steps_for", lambda _score: 2).start()


def no_path(_restorer: Restorer) -> None:
    patch.object(deblurring, "SMALLEST_FIT", 10**6).start()


def backbone_alone(restorer: Restorer) -> None:
    no_path(restorer)
    patch.object(deblurring, "blend", lambda _chain, _precision, candidates, _third: candidates.sharp).start()


def path_alone(_restorer: Restorer) -> None:
    patch.object(deblurring, "blend", lambda _chain, _precision, _candidates, third: third.picture).start()


def no_colour_stage(_restorer: Restorer) -> None:
    patch.object(denoising, "COLOUR_GAINS", (98, 99)).start()


def fixed_steps(restorer: Restorer) -> None:
    vicm = restorer.chain.vicm
    vicm.forward = partial(vicm.forward, steps=torch.full((1,), float(STEPS), device=restorer.device))


def no_frequency_rope(restorer: Restorer) -> None:
    restorer.chain.backbone.transformer.mix_logit.fill_(-torch.inf)


def no_vgpm(restorer: Restorer) -> None:
    restorer.chain.vgpm.register_forward_hook(lambda _module, inputs, outputs: (inputs[0], outputs[1]))


def another_prediction(restorer: Restorer) -> Prediction:
    transformer, seen = restorer.chain.backbone.transformer, []
    hook = transformer.register_forward_hook(lambda _module, _inputs, prediction: seen.append(prediction))
    restorer(spoil(data.astronaut()))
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


def no_view(restorer: Restorer) -> None:
    def hide(_module, inputs):
        picture, field = inputs
        return picture, BlurField(0 * field.correction, *field[1:])

    restorer.chain.backbone.register_forward_pre_hook(hide)


CHANGES: dict[str, Callable[[Restorer], None]] = {
    "the whole chain": lambda _restorer: None,
    "no decision: all is deblurred": always_shaken,
    "b sets no steps": fewest_steps,
    "no fitted path": no_path,
    "no blend: the backbone alone": backbone_alone,
    "no blend: the path alone": path_alone,
    "no colour stage": no_colour_stage,
    "8 curve steps, not n_v": fixed_steps,
    "λ = 0": no_frequency_rope,
    "VGPM off": no_vgpm,
    "another picture's tokens": foreign_tokens,
    "no deconvolved view": no_view,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="FOLDER:FIGURE", help="exposure is off but for psnr_m")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows that begin with these words")
    arguments = parser.parse_args()
    sets = [given.rpartition(":") for given in arguments.sets]
    print("| Change |", " | ".join(f"{Path(folder).name}: {figures}" for folder, _, figures in sets), "|")
    print("|---" * (1 + len(sets)) + "|")
    for name, change in CHANGES.items():
        if not name.startswith(tuple(arguments.only)):
            continue
        restorer, cells = Restorer.load(arguments.weights), []
        change(restorer)
        for folder, _, figures in sets:
            restore = partial(restorer, exposure="auto" if "psnr_m" in figures else "off")
            summary = evaluate_dataset(find_dataset(Path(folder)), restore).summary
            cells.append(" / ".join(f"{summary[figure]:.2f}" for figure in figures.split(",")))
        patch.stopall()
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
