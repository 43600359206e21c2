"""Make the pictures in docs/pictures/ again, by following the tutorials in a temporary folder."""

import os
import runpy
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from tutorials import follow

import clstream as cs
from clstream.cli import colours

ROOT = Path(__file__).resolve().parents[1]
WIDTH = 1200


def draw_overview():
    """Draw the results of the three tutorials side by side, for the README."""
    stack = "examples/data/nuclei/results/stack-1.ome.zarr"
    raw, labels, grey, trend = cs.compute(
        cs.open(stack)[16],
        cs.open(f"{stack}::/labels/nuclei")[16],
        cs.open("examples/data/core-slices.tif")[32],
        cs.open("trend.nc::/trend")[:, 40:],
    )
    figure = Figure((12, 3.5), layout="constrained")
    panels = figure.subplots(1, 3, width_ratios=[x.shape[1] / len(x) for x in (raw, grey, trend)])
    tint = np.where(labels[..., None] > 0, colours.PALETTE[colours.palette_index(labels)], 255)
    light = np.interp(raw, np.percentile(raw, [1, 99]), [0, 1])[..., None]
    panels[0].imshow(light * (0.25 + 0.75 * tint / 255))
    panels[1].imshow(grey, "gray")
    panels[2].imshow(trend, "YlOrRd", origin="lower", interpolation="nearest")
    panels[2].set_facecolor("lightsteelblue")
    titles = "Split and measure nuclei", "Reconstruct a scan", "Map a climate trend"
    for panel, title in zip(panels, titles, strict=True):
        panel.set(xticks=[], yticks=[])
        panel.set_title(title, fontsize=15)
    figure.savefig("overview.png", dpi=100, bbox_inches="tight")


def shrink(path):
    """Copy a picture into the manual, with fewer pixels and colours."""
    picture = Image.open(path).convert("RGB")
    picture.thumbnail((WIDTH, 800), Image.Resampling.LANCZOS)
    is_grey = not np.ptp(np.asarray(picture), axis=-1).any()
    picture = picture.quantize(32 if is_grey else 256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    picture.save(ROOT / "docs/pictures" / path.name, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["CLSTREAM_CACHE"] = str(Path(folder, "cache"))
        shutil.copytree(ROOT / "configs", "configs")
        Path("examples").mkdir()
        runpy.run_path(shutil.copy(ROOT / "examples/make_data.py", "examples"), run_name="__main__")
        for page in sorted(ROOT.glob("docs/tutorials/*.md")):
            follow(page)
        draw_overview()
        for path in Path().glob("*.png"):
            shrink(path)
