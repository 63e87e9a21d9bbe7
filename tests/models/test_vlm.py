from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image
from skimage import data

from varlide.errors import VarlideError
from varlide.models import vlm
from varlide.models.hub import without_telemetry
from varlide.options import ModelChoice

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

VIEW = torch.tensor(data.astronaut()).permute(2, 0, 1) / 255
TEMPLATE = (
    "{{ bos_token }}{% for part in messages[0].content %}"
    "{{ '<image>' if part.type == 'image' else part.text }} {% endfor %}Answer:"
)


@pytest.fixture(scope="module")
def tiny_llava(tmp_path_factory):
    """A folder with an untrained model of another family than the default's."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordLevelTrainer(special_tokens=["<image>", "<unk>", "<s>"])
    words.train_from_iterator([" ".join(question[:4]) for question in (vlm.VISIBILITY, vlm.BLUR)], trainer)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(image_size=224, patch_size=56, **sizes),
        text_config=transformers.LlamaConfig(
            vocab_size=words.get_vocab_size(), initializer_range=0.5, **sizes
        ),
        image_token_index=0,
    )
    processor = transformers.LlavaProcessor(
        transformers.CLIPImageProcessorPil(),
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", unk_token="<unk>"),
        patch_size=56,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    )
    folder = tmp_path_factory.mktemp("llava")
    torch.manual_seed(0)
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def test_the_real_vlm_ranks_dark_below_bright_and_shaken_above_sharp():
    try:
        assessor = vlm.VlmAssessor(ModelChoice.vlm)
    except VarlideError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"the model cannot be downloaded: {error}")
    shaken = torch.nn.functional.avg_pool2d(VIEW, (1, 41), 1, (0, 20), count_include_pad=False)
    good, dark, blurred = assessor(torch.stack([VIEW, VIEW / 10, shaken]))
    assert 0 < dark[0] < good[0] - 0.15 < 0.85
    assert blurred[1] > max(good[1], dark[1]) + 0.1


def test_a_margin_is_the_mean_gap_between_two_words_logits(tiny_llava):
    assessor, question = vlm.VlmAssessor(tiny_llava), vlm.VISIBILITY
    model, processor, gaps = assessor._model, assessor._processor, []
    high, low = processor.tokenizer.convert_tokens_to_ids([question.high, question.low])
    for view in (VIEW, vlm.shuffled_patches(VIEW)):
        text = f"<s><image> {question.asked} Answer: {question.answer_begins}"
        picture = Image.fromarray((255 * view).round().byte().permute(1, 2, 0).numpy())
        logits = model(**processor(text=text, images=picture, return_tensors="pt").to(model.dtype)).logits
        gaps.append((logits[0, -1, high] - logits[0, -1, low]).item())
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.2
    assert assessor._visibility_margin(VIEW) == pytest.approx(sum(gaps) / 2, abs=tolerance)


def test_views_of_two_sizes_never_share_a_batch_in_another_family(tiny_llava):
    assessor, batches = vlm.VlmAssessor(tiny_llava), []
    assessor._model.register_forward_hook(lambda *call: batches.append(len(call[2].logits)))
    assessor(VIEW[None])
    assert batches == [1, 1, 1]


def test_jumbling_keeps_the_light_and_loses_the_layout():
    ramp = torch.linspace(0, 1, 512)[:, None].expand(3, 512, 512)
    shuffled = vlm.shuffled_patches(ramp)
    assert shuffled.shape == (3, 256, 256)
    assert (shuffled.std() / ramp.std()).item() == pytest.approx(1, abs=0.01)
    assert shuffled[:, :128].mean().item() == pytest.approx(0.5, abs=0.05)


def test_threads_get_the_scores_of_a_batch(tiny_llava):
    assessor = vlm.VlmAssessor(tiny_llava)
    views = torch.stack([VIEW, VIEW / 8, 0 * VIEW, 1 - VIEW])
    scores = assessor(views)
    assert scores.shape == (4, 2) and ((scores > 0) & (scores < 1)).all() and len(scores.unique(dim=0)) == 4
    with ThreadPoolExecutor(4) as pool:
        assert torch.equal(torch.cat(list(pool.map(assessor, views.split(1)))), scores)


@pytest.mark.parametrize("keep", [(), ("config.json",), ("config.json", "model.safetensors")])
def test_an_incomplete_folder_gets_one_line(tiny_llava, tmp_path, keep):
    for name in keep:
        (tmp_path / name).write_bytes((tiny_llava / name).read_bytes())
    with pytest.raises(VarlideError, match="cannot be used as a vision-language model") as raised:
        vlm.VlmAssessor(tmp_path)
    assert str(raised.value).startswith(str(tmp_path)) and "\n" not in str(raised.value)


def test_telemetry_is_off_only_while_loading(monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    with without_telemetry("vlm"):
        assert "telemetry/off" in transformers.utils.hub.http_user_agent()
    assert constants.HF_HUB_DISABLE_TELEMETRY is False
