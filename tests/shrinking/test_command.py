"""`archsift shrink`."""

import json
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image

import archsift

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def test_a_pretrained_encoder_stays_close_at_half_its_flops(cli, monkeypatch):
    # The callback tests turn the hub off. This one downloads its model.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    texts = sorted(set(re.findall(r"[A-Z][a-z ,]{30,70}\.", " ".join(topics.values()))))
    Path("texts.txt").write_text("\r\n\r\n".join(texts[:200]), encoding="utf-16")
    ran = cli(f"shrink {MINILM} --text texts.txt --out small --json --limit", "flops <= 50%")
    assert ran.code == 0, ran.err
    assert json.loads(ran.out)["shrunk"]["closeness"] > 0.5

    original = hf.AutoModel.from_pretrained(MINILM)
    unseen = hf.AutoTokenizer.from_pretrained("small")("Lists can be sorted.", return_tensors="pt")
    small = archsift.load_shrunk("small", original)
    embeddings = [model(**unseen).last_hidden_state.mean(1) for model in (small, original)]
    assert torch.cosine_similarity(*embeddings) > 0.7


@pytest.fixture
def saved_timm_model(cli):
    settings = {"num_classes": 3, "depth": 2, "embed_dim": 16}
    model = timm.create_model("test_vit", **settings)
    timm.models.save_for_hf(model, "tiny", model_args=settings, safe_serialization=True)
    Path("photos/more").mkdir(parents=True)
    for index, pixels in enumerate(
        np.random.default_rng(0).integers(255, size=(6, 20, 30), dtype="u1")
    ):
        Image.fromarray(pixels).save(f"photos/more/{index}.{['png', 'JPG'][index % 2]}")
    Path("photos/notes.txt").touch()
    Path("photos/._0.png").touch()
    return model


def test_a_timm_model_from_a_folder_of_images(cli, saved_timm_model):
    ran = cli("shrink tiny --images photos --out small --limit flops<=80%")
    assert "archsift.load_shrunk('small', original)" in ran.out, ran.err
    assert archsift.load_shrunk("small", saved_timm_model)(torch.ones(1, 3, 160, 160)).shape == (
        1,
        3,
    )
    assert "closeness" in cli("status small/study").out


@pytest.mark.usefixtures("saved_timm_model")
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tiny --out small", "either --text FILE or --images FOLDER"),
        ("tiny --out tiny --images photos", "holds another model"),
        ("tiny --out small --images tiny", "no folder with images"),
        ("tiny --out small --text photos/notes.txt", "Give --images"),
        ("tiny --out small --images photos --device moon", "Cannot use the device"),
        ("./photos --out small --images photos", "Cannot load ./photos"),
    ],
)
def test_bad_input_is_explained(cli, words, message):
    ran = cli(f"shrink --limit flops<=80% {words}")
    assert ran.code
    assert message in ran.err
