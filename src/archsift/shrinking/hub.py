"""Hugging Face and timm models by name or folder, with batches from a file or a folder."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from archsift.errors import InputError, import_extra
from archsift.shrinking.inputs import Batch
from archsift.tables.files import read_text

_TEXTS_A_BATCH, _IMAGES_A_BATCH = 16, 8
# More change little, and tokenizing a whole corpus would take longer than the shrinking.
_MOST_TEXTS, _MOST_CHARACTERS = 2000, 1_000_000


class Pretrained(NamedTuple):
    model: Any
    processor: Any
    """A tokenizer, an image processor, or timm's transform."""


def load_pretrained(name: str, is_for_text: bool) -> Pretrained:
    """With the class that its config names, and so with its head. No code of its own is run."""
    try:
        if _is_timm(name):
            return _from_timm(name, is_for_text)
        hf = import_extra("transformers", "transformers", "A Hugging Face model")
        config = hf.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kind = getattr(hf, (config.architectures or ["AutoModel"])[0], hf.AutoModel)
        processor = hf.AutoTokenizer if is_for_text else hf.AutoImageProcessor
        return Pretrained(
            kind.from_pretrained(name), processor.from_pretrained(name, trust_remote_code=False)
        )
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        if isinstance(error, InputError):
            raise
        wanted = "texts" if is_for_text else "images"
        raise InputError(
            f"Cannot load {name} as a model of {wanted}: {str(error).strip().splitlines()[0]} "
            "Give a Hugging Face or timm model's name, or a folder that it was saved to."
        ) from None


def text_batches(file: Path, pretrained: Pretrained, length: int) -> list[Batch]:
    """A line is a text, and a long one is cut into several. Texts of like length share a batch."""
    try:
        text = read_text(file, compressed=file.suffix.lower() == ".gz")
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {file}: {error}. Give a text on each line.") from None
    lines = [line for line in map(str.strip, text.removeprefix("\ufeff").splitlines()) if line]
    if not lines:
        raise InputError(
            f"{file} is empty. Give a typical text on each line, some hundreds in all."
        )
    tokenizer, shuffler = pretrained.processor, random.Random(0)
    lines = shuffler.sample(lines, min(len(lines), _MOST_TEXTS))
    lines = [line[: _MOST_CHARACTERS // len(lines)] for line in lines]
    most = min(length, tokenizer.model_max_length)
    pieces = tokenizer(lines, truncation=True, max_length=most, return_overflowing_tokens=True)
    rows = sorted(filter(None, pieces["input_ids"]), key=len)
    size = min(_TEXTS_A_BATCH, max(len(rows) // 8, 1))
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    shuffler.shuffle(groups)
    return [_padded(group, pretrained.model.config.is_encoder_decoder) for group in groups]


def image_batches(folder: Path, pretrained: Pretrained) -> Iterator[Batch]:
    """Of all the images in it and its subfolders, in a random order, read as they are needed."""
    from PIL import Image, ImageOps

    suffixes = {
        suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN
    }
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    if not files:
        raise InputError(f"{folder} is no folder with images. Give some hundreds of typical ones.")
    random.Random(0).shuffle(files)
    size = min(_IMAGES_A_BATCH, max(len(files) // 8, 1))
    for start in range(0, len(files), size):
        images = []
        for file in files[start : start + size]:
            try:
                with Image.open(file) as image:
                    images.append(ImageOps.exif_transpose(image).convert("RGB"))
            except (OSError, ValueError, Image.DecompressionBombError) as error:
                raise InputError(f"Cannot read the image {file}: {error}. Remove it.") from None
        if hasattr(pretrained.processor, "save_pretrained"):
            yield dict(pretrained.processor(images, return_tensors="pt"))
        else:
            yield torch.stack([pretrained.processor(image) for image in images])


def _is_timm(name: str) -> bool:
    if (config := Path(name, "config.json")).is_file():
        return (
            "model_type" not in (settings := json.loads(config.read_bytes()))
            and "architecture" in settings
        )
    return name.startswith("timm/")


def _from_timm(name: str, is_for_text: bool) -> Pretrained:
    timm = import_extra("timm", "timm", "A timm model")
    if is_for_text:
        raise InputError(f"{name} is a model of images. Give --images in place of --text.")
    source = "local-dir" if Path(name).is_dir() else "hf-hub"
    model = timm.create_model(f"{source}:{name}", pretrained=True)
    return Pretrained(
        model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    )


def _padded(rows: list[list[int]], has_decoder: bool) -> Batch:
    """On the right, so that no tokenizer needs a token for it."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    mask = torch.arange(ids.shape[1]) < torch.tensor([[len(row)] for row in rows])
    batch = {"input_ids": ids, "attention_mask": mask.long()}
    return batch | {"decoder_input_ids": ids} if has_decoder else batch
