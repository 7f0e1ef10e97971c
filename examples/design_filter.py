"""Learn the window (structuring element) of an image filter, from a noisy image and its original.

python examples/design_filter.py --size 5 --filter median --method annealing
python examples/design_filter.py --noisy scan.png --clean truth.png --apply other1.png other2.png
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

import archsift

FILTERS = {
    "median": ndimage.median_filter,
    "opening": ndimage.grey_opening,  # removes bright noise
    "closing": ndimage.grey_closing,  # removes dark noise
}


def streaked_picture(seed, kind="median", side=96):
    """Discs and bars on a ramp, without and with short horizontal streaks."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side]
    clean = 70.0 + rows / 2 + columns / 3
    for y, x, radius in rng.integers([0, 0, 5], [side, side, 16], (9, 3)):
        clean[np.hypot(rows - y, columns - x) < radius] = rng.integers(40, 215)
    for y, x, width in rng.integers([0, 0, 1], [side - 20, side, 4], (7, 3)):
        clean[y : y + 30, x : x + width] = rng.integers(40, 215)
    noisy = clean.copy()
    for y, x, length in rng.integers([0, 0, 4], [side, side, 14], (110, 3)):
        noisy[y, x : x + length] = {"opening": 255, "closing": 0}.get(kind, rng.choice([0, 255]))
    return noisy.astype(np.uint8), clean.astype(np.uint8)


def error(window, noisy, clean, kind="median"):
    """The mean absolute error after filtering. An empty window is no filter at all."""
    if not window.any():
        return np.nan
    return np.abs(FILTERS[kind](noisy, footprint=window) - clean.astype(float)).mean()


def learn(noisy, clean, size=3, kind="median", method="genetic", evaluations=1500):
    @functools.cache
    def objective(bits):
        return error(np.reshape(bits, (size, size)), noisy, clean, kind)

    space = archsift.BitSpace(size * size)
    result = archsift.minimize(
        lambda x: objective(tuple(x)), space, method, evaluations, batch=False
    )
    return result.x.reshape(size, size)


def save_picture(path, window, noisy, clean, kind):
    square = np.ones((3, 3))
    panels = {
        "The learned window (white)": 255 * window,
        f"Before: error {np.abs(noisy - clean.astype(float)).mean():.2f}": noisy,
        f"3x3 square: {error(square, noisy, clean, kind):.2f}": FILTERS[kind](
            noisy, footprint=square
        ),
        f"Learned: {error(window, noisy, clean, kind):.2f}": FILTERS[kind](noisy, footprint=window),
    }
    figure = Figure((12, 3.3), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--noisy", type=Path)
    parser.add_argument("--clean", type=Path)
    parser.add_argument("--size", type=int, choices=range(3, 8), default=5)
    parser.add_argument("--filter", choices=FILTERS, default="median")
    parser.add_argument("--method", choices=["genetic", "annealing"], default="genetic")
    parser.add_argument("--evaluations", type=int, default=1500)
    parser.add_argument("--apply", type=Path, nargs="*", default=[], help="other images to filter")
    parser.add_argument("--out", type=Path, default=Path("runs/filter"))
    args = parser.parse_args()
    if bool(args.noisy) != bool(args.clean):
        parser.error("give both --noisy and --clean, or neither")
    try:
        given = [args.noisy, args.clean] if args.noisy else []
        grey = {path: np.asarray(Image.open(path).convert("L")) for path in given + args.apply}
    except OSError as problem:
        parser.error(str(problem))
    noisy, clean = [grey[path] for path in given] or streaked_picture(0, args.filter)
    if noisy.shape != clean.shape:
        parser.error(f"the two images must have one size, not {noisy.shape} and {clean.shape}")

    window = learn(noisy, clean, args.size, args.filter, args.method, args.evaluations)
    print("\n".join("".join(".#"[bit] for bit in row) for row in window))
    if not given:
        new = [streaked_picture(seed, args.filter) for seed in range(1, 11)]
        for name, own in (("learned", window), ("3x3", np.ones((3, 3))), ("5x5", np.ones((5, 5)))):
            mean = np.mean([error(own, *pair, args.filter) for pair in new])
            print(f"{name} window on 10 new images: error {mean:.2f}")
    args.out.mkdir(parents=True, exist_ok=True)
    save_picture(args.out / "window.png", window, noisy, clean, args.filter)
    for number, path in enumerate(args.apply, 1):
        filtered = FILTERS[args.filter](grey[path], footprint=window)
        Image.fromarray(filtered).save(args.out / f"{number}-{path.stem}.png")
    print(f"The pictures are in {args.out}.")


if __name__ == "__main__":
    main()
