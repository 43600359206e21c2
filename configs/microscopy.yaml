# Fluorescent cells on an uneven background, segmented.
#
#   python examples/make_data.py
#   clstream run configs/microscopy.yaml

inputs:
  raw: ../examples/data/cells.h5::/data  # time, z, y, x, channel

steps:
  image: raw[0, 0, :, :, 0]
  level: white_tophat(image, size=41)  # wider than a cell, so only the background goes
  smooth: gaussian_filter(level, sigma=2)
  threshold: threshold_otsu(smooth)
  mask: binary_opening(smooth > threshold, structure=disk(2))
  coverage: mean(mask)

outputs:
  mask: {path: "../examples/data/cell-mask.h5::/mask", compression: gzip}
  threshold: print
  coverage: print
