"""Pretrained models, each with unlabelled inputs to calibrate on and a score on other data."""

import csv
import gzip
import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import transformers as hf
from scipy import stats
from torch import nn

TEXTS, WINDOW, CROPS = 1500, 128, 256
TEST_WINDOWS = 48
PHOTOGRAPHS = (
    *("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "hubble_deep_field.jpg"),
    *("motorcycle_left.png", "rocket.jpg", "china.jpg", "flower.jpg"),
)


class Task(NamedTuple):
    model: nn.Module
    batches: list
    score: Callable[[nn.Module], float]
    stacks: list[str]
    """The lists that hold its blocks."""
    keep: Sequence[str] = ()
    """What could be shrunk outside the blocks, and would leave those more than their share."""


def rows(file, delimiter=","):
    with gzip.open(file, "rt") as lines:
        quoting = csv.QUOTE_MINIMAL if delimiter == "," else csv.QUOTE_NONE
        return list(csv.reader(lines, delimiter=delimiter, quoting=quoting))


def batched(tokenizer, texts, size=32):
    """Texts of like length together, in a random order. Also gives each batch's rows."""
    order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
    groups = [order[start : start + size] for start in range(0, len(order), size)]
    random.Random(0).shuffle(groups)
    options = {"padding": True, "truncation": True, "return_tensors": "pt"}
    return [dict(tokenizer([texts[i] for i in group], **options)) for group in groups], groups


def on_texts(tokenizer, texts, compute):
    batches, groups = batched(tokenizer, texts, 64)
    return torch.cat([compute(batch) for batch in batches])[np.argsort(np.concatenate(groups))]


def sample(texts, count):
    return random.Random(0).sample(sorted(set(texts)), min(count, len(set(texts))))


class Embedder(nn.Module):
    """A sentence's embedding is the mean of its tokens'."""

    def __init__(self, name):
        super().__init__()
        self.bert = hf.AutoModel.from_pretrained(name, add_pooling_layer=False)

    def forward(self, **batch):
        states = self.bert(**batch).last_hidden_state
        return nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))


def minilm(data, times=1, name="sentence-transformers/all-MiniLM-L6-v2"):
    tokenizer, test = hf.AutoTokenizer.from_pretrained(name), rows(data / "stsb_test.csv.gz")
    texts = [text for row in rows(data / "stsb_train.csv.gz") for text in row[:2]]
    texts += [row[0] for row in rows(data / "sst2_train.tsv.gz", "\t")] if times > 1 else []

    def score(model):
        sides = [on_texts(tokenizer, [r[i] for r in test], lambda b: model(**b)) for i in (0, 1)]
        similarities = (sides[0] * sides[1]).sum(1)
        return 100 * stats.spearmanr(similarities, [float(row[2]) for row in test]).statistic

    batches, _ = batched(tokenizer, sample(texts, TEXTS * times))
    return Task(Embedder(name), batches, score, ["bert.encoder.layer"])


def bert_base(data, times=1):
    return minilm(data, times, "google-bert/bert-base-uncased")


def distilbert(data, times=1):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tokenizer, test = hf.AutoTokenizer.from_pretrained(name), rows(data / "sst2_dev.tsv.gz", "\t")

    def score(model):
        logits = on_texts(tokenizer, [row[0] for row in test], lambda b: model(**b).logits)
        return 100 * np.mean(logits.argmax(1).numpy() == [int(row[1]) for row in test])

    texts = sample([row[0] for row in rows(data / "sst2_train.tsv.gz", "\t")], TEXTS * times)
    model = hf.AutoModelForSequenceClassification.from_pretrained(name)
    return Task(
        model, batched(tokenizer, texts)[0], score, ["distilbert.transformer.layer"], ["classifier"]
    )


def language_model(data, count, name, stack):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)

    def windows(file):
        with gzip.open(data / file, "rt") as text:
            ids = tokenizer(text.read(), return_tensors="pt", verbose=False).input_ids[0]
        return ids[: len(ids) // WINDOW * WINDOW].view(-1, WINDOW)

    def score(model):
        return math.exp(np.mean([model(ids, labels=ids).loss for ids in test.split(4)]))

    test, known = windows("wiki_test.txt.gz"), windows("wiki_valid.txt.gz")
    test = test[:: len(test) // TEST_WINDOWS][:TEST_WINDOWS]
    known = known[torch.randperm(len(known), generator=torch.Generator().manual_seed(0))]
    batches = [{"input_ids": ids} for ids in known[:count].split(4)]
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return Task(model, batches, score, [stack])


def distilgpt2(data, times=1):
    return language_model(data, 1024 * times, "distilbert/distilgpt2", "transformer.h")


def smollm2(data, times=1):
    return language_model(data, 256 * times, "HuggingFaceTB/SmolLM2-135M-Instruct", "model.layers")


def crops(names, count, mean, deviation, seed):
    """Of the photographs that scikit-image and scikit-learn ship."""
    from importlib.resources import files

    from PIL import Image
    from torchvision.transforms import v2

    folders = [files("skimage") / "data", files("sklearn") / "datasets" / "images"]
    paths = [next(f / name for f in folders if (f / name).is_file()) for name in names]
    photographs = [Image.open(path).convert("RGB") for path in paths]
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToImage()]
    crop = v2.Compose([*steps, v2.ToDtype(torch.float32, True), v2.Normalize(mean, deviation)])
    torch.manual_seed(seed)
    return torch.stack([crop(photographs[i % len(names)]) for i in range(count)]).split(8)


def image_task(model, stacks, count, mean, deviation):
    """The score is the share of other crops, of all photographs, on which the top class agrees."""

    @torch.no_grad()
    def classes(model):
        outputs = [model(batch) for batch in test]
        return torch.cat([getattr(output, "logits", output) for output in outputs]).argmax(1)

    def score(other):
        return 100 * float((classes(other) == wanted).float().mean())

    test = crops(PHOTOGRAPHS, 144, mean, deviation, seed=1)
    wanted = classes(model.eval())
    return Task(model, list(crops(PHOTOGRAPHS, count, mean, deviation, seed=0)), score, stacks)


def vit(_, times=1):
    model = hf.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    stack = next(name for name, m in model.named_modules() if isinstance(m, nn.ModuleList))
    return image_task(model, [stack], CROPS * times // 2, [0.5] * 3, [0.5] * 3)


def resnet18(_, times=1):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    scale = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    task = image_task(model, [f"layer{n}" for n in range(1, 5)], CROPS * times, *scale)
    return task._replace(keep=["conv1", "fc"])


TASKS = {t.__name__: t for t in (minilm, distilbert, distilgpt2, smollm2, vit, resnet18, bert_base)}
