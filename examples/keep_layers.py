"""Which layers of a pretrained sentence encoder to keep, at half its FLOPs or less.

    python examples/keep_layers.py

It needs `transformers`, downloads sentence-transformers/all-MiniLM-L6-v2 (90 MB), and takes two
minutes on one core. Each candidate is briefly distilled from the whole model. Its score is how
well its similarities between unseen sentences correlate with the whole model's. The sentences
come from Python's own documentation.
"""

import argparse
import copy
import random
import re
from pydoc_data.topics import topics

import torch
from transformers import AutoModel, AutoTokenizer

import archsift

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS, BATCH_SIZE, HELD_OUT = 24, 32, 128


def with_layers(model, keep):
    layers = [layer for layer, is_kept in zip(model.encoder.layer, keep, strict=True) if is_kept]
    model.encoder.layer = torch.nn.ModuleList(layers)
    return model


def embed(model, tokens, rows):
    inputs = {name: values[rows] for name, values in tokens.items()}
    sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(sums)


def sentences():
    found = re.findall(r"[A-Z][a-z ,]{40,110}\.", " ".join(" ".join(topics.values()).split()))
    distinct = sorted(set(found))
    return random.Random(0).sample(distinct, len(distinct))


def search(budget, batches):
    teacher = AutoModel.from_pretrained(NAME, add_pooling_layer=False).eval()
    texts = sentences()[: HELD_OUT + batches * BATCH_SIZE]
    options = {"padding": "max_length", "truncation": True, "max_length": TOKENS}
    tokens = AutoTokenizer.from_pretrained(NAME)(texts, return_tensors="pt", **options)
    with torch.no_grad():
        targets = embed(teacher, tokens, slice(None))
    pairs = tuple(torch.triu_indices(HELD_OUT, HELD_OUT, 1))

    def build(config):  # only its shapes matter, so it needs no weights
        return with_layers(type(teacher)(teacher.config, add_pooling_layer=False), config["keep"])

    def train(trial):
        torch.manual_seed(trial.seed)
        student = with_layers(copy.deepcopy(teacher), trial.config["keep"])
        optimizer = torch.optim.AdamW(student.encoder.parameters(), 2e-4)
        for rows in torch.randint(HELD_OUT, len(texts), (batches, BATCH_SIZE)):
            loss = -(embed(student, tokens, rows) * targets[rows]).sum(1).mean()
            student.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            both = embed(student, tokens, slice(HELD_OUT)), targets[:HELD_OUT]
        return torch.corrcoef(torch.stack([(own @ own.T)[pairs] for own in both]))[0, 1]

    space = archsift.ChoiceSpace({"keep": archsift.Repeat([True, False], length=6)})
    space = space.with_model(build, {"input_ids": tokens["input_ids"][:1]})
    study = archsift.Study(space, metric="agreement", limits=["any(keep)", "flops <= 260M"])
    study.optimize(train, budget, callback=lambda trial: print(trial.arch, trial.metrics))
    return study.best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budget", type=int, default=16)
    parser.add_argument("--batches", type=int, default=20)
    best = search(**vars(parser.parse_args()))
    layers = [number for number, is_kept in enumerate(best.config["keep"]) if is_kept]
    print(f"Keep layers {layers}: their agreement with the whole model is {best.value:.3f}.")
