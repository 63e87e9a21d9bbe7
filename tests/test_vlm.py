from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image
from skimage import data

from varlide.errors import VarlideError
from varlide.hub import without_telemetry
from varlide.models import vlm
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
    words.train_from_iterator(map(" ".join, vlm.VISIBILITY + vlm.BLUR), trainer)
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


def test_the_real_vlm_ranks_a_dark_picture_below_its_bright_original():
    try:
        assessor = vlm.VlmAssessor(ModelChoice.vlm)
    except VarlideError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"the model cannot be downloaded: {error}")
    bright, dark = assessor(torch.stack([VIEW, VIEW / 10]))[:, 0]
    assert 0 < dark < bright - 0.05 < 0.95


def test_sharing_the_picture_between_prompts_equals_asking_each_in_full(tiny_llava):
    assessor = vlm.VlmAssessor(tiny_llava)
    model, processor, margins = assessor._model, assessor._processor, []
    for question in vlm.VISIBILITY + vlm.BLUR:
        text = f"<s><image> {question.asked} Answer: {question.answer_begins}"
        inputs = processor(text=text, images=Image.fromarray(data.astronaut()), return_tensors="pt")
        logits = model(**inputs.to(model.dtype)).logits[0, -1]
        high, low = processor.tokenizer.convert_tokens_to_ids([question.high, question.low])
        margins.append((logits[high] - logits[low]).item())
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.2
    expected = [sum(margins[:2]) / 2, sum(margins[2:]) / 3]
    assert assessor._margins(VIEW).tolist() == pytest.approx(expected, abs=tolerance)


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
