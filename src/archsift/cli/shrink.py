"""`archsift shrink`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.options import COUNT, PATH
from archsift.errors import InputError
from archsift.formatting import number


@click.command()
@click.argument("model")
@option("--text", type=PATH, help="A file with a typical text on each line.")
@option("--images", type=PATH, help="A folder of typical images.")
@option(
    "--limit",
    "limits",
    multiple=True,
    required=True,
    metavar="RULE",
    help='Such as "flops <= 50%", "params <= 12M" or "latency <= 8ms"; repeat it.',
)
@option("--out", type=PATH, required=True, help="The folder for the model. Its study goes inside.")
@option("--uniform", is_flag=True, help="Keep all layers alike, so that from_pretrained loads it.")
@option("--budget", type=COUNT, help="How many smaller models to build and score. By default 1.")
@option("--length", type=click.IntRange(8), default=128, help="The most tokens of a text (128).")
@option("--device", default="cpu", help="Where to run and time the model, such as cuda.")
@option("--same-task", is_flag=True, help="Resume although the weights or inputs have changed.")
@options.as_json
def shrink(
    model: str,
    text: Path | None,
    images: Path | None,
    limits: Sequence[str],
    out: Path,
    uniform: bool,
    budget: int | None,
    length: int,
    device: str,
    same_task: bool,
    as_json: bool,
) -> None:
    """Make a pretrained model smaller, with no training.

    MODEL is a Hugging Face model's name, timm/NAME, or a folder.
    """
    if (text is None) == (images is None):
        raise click.UsageError("Give typical inputs: either --text FILE or --images FOLDER.")
    from archsift.shrinking import hub, saving
    from archsift.shrinking.limits import read_limits

    read_limits(limits)  # before a download
    saving.check_folder(out)
    pretrained = hub.load_pretrained(model, is_for_text=text is not None)
    try:
        pretrained.model.to(device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device {device!r}: {error}. Try cpu or cuda.") from None
    batches = (
        hub.text_batches(text, pretrained, length)
        if text
        else hub.image_batches(images or Path(), pretrained)
    )
    small = archsift.shrink(
        pretrained.model,
        batches,
        limits,
        path=out / "study",
        budget=budget,
        uniform=uniform,
        same_task=same_task,
    )
    small.save(out)
    if hasattr(pretrained.processor, "save_pretrained"):
        pretrained.processor.save_pretrained(out)
    best, original = small.study.best, small.study.baseline
    assert best
    assert original
    if as_json:
        facts = {"shrunk": best.metrics, "original": original.metrics, "sizes": best.config}
        print(json.dumps(facts | {"left": small.left, "folder": str(out)}, indent=2))
        return
    for name, value in best.metrics.items():
        print(f"{name}: {number(value, 4)} against {number(original.metrics[name], 4)}")
    loader = (
        f"from_pretrained({str(out)!r})"
        if uniform
        else f"archsift.load_shrunk({str(out)!r}, original)"
    )
    print(f"Load it with {loader}.")
