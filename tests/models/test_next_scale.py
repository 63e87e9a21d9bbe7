import pytest
import torch
from tiny import BACKBONE

from varlide.models import transformer as module
from varlide.models.quantiser import Quantiser
from varlide.models.transformer import Transformer


@pytest.fixture
def parts():
    torch.manual_seed(0)
    model = Transformer(BACKBONE.transformer, BACKBONE.quantiser).requires_grad_(False)
    model.mix_logit.fill_(0.5)
    return model, (
        torch.randn(2, 16, 32),
        torch.randn(2, 32),
        Quantiser(BACKBONE.quantiser).requires_grad_(False),
    )


def greedy(model, inputs):
    return model(*inputs, lambda logits, _scale: inputs[2].codebook(logits.argmax(-1)))


def test_cached_decoding_equals_the_masked_pass(parts):
    model, inputs = parts
    decoded = greedy(model, inputs)
    forced = model.forced(*inputs, [logits.argmax(-1) for logits in decoded.logits])
    torch.testing.assert_close(forced, decoded, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("changed", [0, 1, 2])
def test_a_scale_sees_the_earlier_scales_and_no_later_one(parts, changed):
    model, inputs = parts
    tokens = [torch.randint(32, (2, count)) for count in inputs[2].counts]
    others = [(chosen + (scale == changed)) % 32 for scale, chosen in enumerate(tokens)]
    before, after = (model.forced(*inputs, given).logits for given in (tokens, others))
    same = [torch.allclose(first, second, atol=1e-6) for first, second in zip(before, after, strict=True)]
    assert same == [scale <= changed for scale in range(3)]


def test_lambda_zero_is_scale_aligned_rope(parts, monkeypatch):
    model, inputs = parts
    mixed = greedy(model, inputs).hidden
    model.mix_logit.fill_(-torch.inf)
    zero = greedy(model, inputs).hidden
    monkeypatch.setattr(module, "fuse", lambda _frequency, spatial, _mix: spatial)
    assert torch.equal(greedy(model, inputs).hidden, zero)
    assert not torch.allclose(mixed, zero, atol=1e-4)


def test_each_scale_of_the_quantiser_brings_the_sum_closer(parts):
    quantiser = parts[1][2]
    latent = 0.1 * torch.randn(64, 16, 8) + 0.2 * torch.randn(64, 1, 8)
    errors = [(so_far - latent).square().mean() for so_far in quantiser.sums(quantiser.tokenise(latent))]
    assert latent.square().mean() > errors[0] > errors[1] > errors[2]
