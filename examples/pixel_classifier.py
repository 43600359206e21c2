"""Count cells with a random forest: features on the device, the model in Python, then `label`.

    pip install scikit-learn
    python examples/make_data.py
    python examples/pixel_classifier.py

The model is called once for each block. If the job is killed, the same command continues it, and
calls the model only for the blocks that were not kept.
"""

from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import clstream as cs

DATA = Path(__file__).parent / "data"
BLOCK = 128


def features_of(image):
    """Return a lazy array whose last axis has each pixel's features."""
    smooth = [cs.gaussian_filter(image, sigma) for sigma in (1, 3, 20)]
    edges = cs.gaussian_gradient_magnitude(image, 2)
    return cs.stack([*smooth, smooth[0] - smooth[2], edges], axis=-1)


def trained(features, annotations):
    """Fit a forest to the pixels that are marked 1 for background or 2 for a cell."""
    samples, classes = cs.compute(features, annotations)
    forest = RandomForestClassifier(20, max_depth=8, random_state=0)
    return forest.fit(samples[classes > 0], classes[classes > 0])


def outputs(features, forest, folder):
    def probability(block):
        pixels = block.reshape(-1, block.shape[-1])
        return forest.predict_proba(pixels)[:, 1].reshape(block.shape[:-1]).astype(np.float32)

    # Change the token whenever the model changes, or a resumed job would mix two models.
    is_cell = cs.map_overlap(
        probability, features, dtype="float32", chunks=BLOCK, drop_axis=-1, token="forest 1"
    )
    labels, _ = cs.label(cs.remove_small_objects(is_cell > cs.threshold_otsu(is_cell), max_size=20))
    table = cs.regionprops_table(labels, is_cell, ("label", "area", "intensity_mean"))
    return cs.Output(labels, f"{folder}/classified.h5::/labels"), cs.Output(
        table, folder / "classified.csv"
    )


def main(folder=DATA):
    features = features_of(cs.open(f"{folder}/cells.h5::/data").squeeze())
    annotations = cs.open(f"{folder}/cells.h5::/annotations")
    # Only the upper left corner is annotated.
    forest = trained(features[:192, :256], annotations[:192, :256])
    cs.store(*outputs(features, forest, folder))
    print(f"Found {int(cs.open(f'{folder}/classified.h5::/labels').max())} cells or clumps.")


if __name__ == "__main__":
    main()
