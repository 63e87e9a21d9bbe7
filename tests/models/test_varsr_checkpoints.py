"""Reading VARSR's published layout, from a folder or from a stand-in for Hugging Face."""

import hashlib
import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from varsr_kit import TINY, tiny_varsr, write_checkpoints

from varlide.errors import VarlideError
from varlide.models.varsr import checkpoint
from varlide.models.varsr.backbone import Varsr
from varlide.models.varsr.checkpoint import MIX, load_varsr, published_name
from varlide.models.varsr.config import VarsrConfig


@pytest.fixture(scope="module")
def model():
    return tiny_varsr()


@pytest.fixture(autouse=True)
def tiny_is_published(monkeypatch):
    monkeypatch.setattr(checkpoint, "PUBLISHED", TINY)


def test_the_full_model_has_the_published_names_and_shapes():
    with torch.device("meta"):
        tensors = Varsr(VarsrConfig()).state_dict()
    shapes = {published_name(name): tuple(tensor.shape) for name, tensor in tensors.items() if name != MIX}
    expected = {
        "encoder.down.3.downsample.conv.weight": (320, 320, 3, 3),
        "encoder.down.4.attn.1.qkv.weight": (1920, 640, 1, 1),
        "decoder.up.1.block.0.nin_shortcut.weight": (160, 320, 1, 1),
        "decoder.up.4.upsample.conv.bias": (640,),
        "post_quant_conv.weight": (32, 32, 3, 3),
        "quantize.embedding.weight": (4096, 32),
        "quantize.quant_resi.qresi_ls.3.weight": (32, 32, 3, 3),
        "con_embedding.blocks.7.weight": (1536, 512, 3, 3),
        "word_embed.weight": (1536, 32),
        "class_emb.weight": (2, 1536),
        "pos_start": (1, 1025, 1536),
        "lvl_embed.weight": (10, 1536),
        "blocks.23.attn.mat_qkv.weight": (4608, 1536),
        "blocks.23.attn.proj.bias": (1536,),
        "blocks.23.ffn.fc1.weight": (6144, 1536),
        "blocks.23.ffn.fc2.weight": (1536, 6144),
        "blocks.23.ada_lin.1.weight": (9216, 1536),
        "head_nm.ada_lin.1.weight": (3072, 1536),
        "head.weight": (4096, 1536),
        "decoder_norm.weight": (1536,),
        "diffloss.net.time_embed.mlp.0.weight": (1024, 256),
        "diffloss.net.res_blocks.5.adaLN_modulation.1.weight": (3072, 1024),
        "diffloss.net.final_layer.linear.weight": (64, 1024),
    }
    assert {name: shapes.get(name) for name in expected} == expected
    assert sum(tensor.numel() for name, tensor in tensors.items() if name != MIX) == 1_210_864_803


def test_a_loaded_model_is_the_saved_one(model, tmp_path):
    folder, picture = write_checkpoints(model, tmp_path), torch.rand(1, 3, 64, 64)
    before = torch.get_rng_state()
    loaded = load_varsr(folder)
    assert torch.equal(torch.get_rng_state(), before)
    assert 0 < loaded.transformer.mix < 0.002
    torch.testing.assert_close(loaded(picture).sharp, model(picture).sharp)


@pytest.mark.parametrize(
    ("file", "name", "value", "complaint"),
    [
        ("VARSR.pth", "blocks.1.attn.q_bias", None, "is missing"),
        ("VQVAE.pth", "decoder.conv_in.bias", None, "is missing"),
        ("VARSR.pth", "class_emb.weight", torch.ones(9, 128), r"has the shape \(9, 128\), not \(2, 128\)"),
        ("VQVAE.pth", "quantize.embedding.weight", torch.ones(4, 32), "has the shape"),
        ("VARSR.pth", "shared_ada_lin.1.bias", torch.ones(1), "is no part"),
        ("VARSR.pth", "blocks.0.attn.zero_k_bias", torch.ones(128), "does not hold"),
    ],
)
def test_a_wrong_tensor_is_named(model, tmp_path, file, name, value, complaint):
    def change(written, tensors):
        if written == file and value is None:
            del tensors[name]
        elif written == file:
            tensors[name] = value

    with pytest.raises(VarlideError, match=f"{file}: the tensor {name} {complaint}"):
        load_varsr(write_checkpoints(model, tmp_path, change))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda path: path.unlink(), "no such file; get VQVAE.pth and VARSR.pth from"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is it complete"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "is it complete"),
        (lambda path: path.write_bytes(b""), "is it complete"),
        (lambda path: torch.save([1], path), "no trainer → var_wo_ddp"),
        (lambda path: torch.save({"trainer": Fraction(1, 2)}, path), "more than tensors"),
    ],
)
def test_a_wrong_file_is_named(model, tmp_path, spoil, complaint):
    spoil(write_checkpoints(model, tmp_path) / "VARSR.pth")
    with pytest.raises(VarlideError, match=f"VARSR.pth: .*{complaint}"):
        load_varsr(tmp_path)


@pytest.fixture
def hub(model, tmp_path, monkeypatch, caplog):
    """A loopback server in Hugging Face's place. It notes what had been announced at each download."""
    constants = pytest.importorskip("huggingface_hub.constants")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = (server.folder / self.path.rpartition("/")[2]).read_bytes()
            self.send_response(server.status)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            server.announced.append(caplog.text)
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.status, server.announced = write_checkpoints(model, tmp_path / "hub"), 200, []
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_size_is_stated_before_the_one_download(hub, model):
    megabytes = sum(path.stat().st_size for path in hub.folder.iterdir()) / 1e6
    assert torch.equal(load_varsr().classes, model.classes)
    hub.status = 403
    assert torch.equal(load_varsr().classes, model.classes)
    assert len(hub.announced) == 2
    assert f"Downloading {megabytes:.0f} MB from qyp2000/VARSR" in hub.announced[0]


@pytest.mark.parametrize("offline", [False, True])
def test_without_a_download_the_error_says_what_to_get(hub, monkeypatch, offline):
    hub.status = 403
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", offline)
    with pytest.raises(VarlideError, match=r"^VARSR's .* get VQVAE.pth and VARSR.pth .* --varsr-folder$"):
        load_varsr()
