# From a raw scan over 180 degrees to 8-bit slices: flat field, outliers, stripes, the centre of
# rotation, and filtered back-projection.
#
#   python examples/make_data.py
#   clstream run configs/reconstruction.yaml

vars:
  scan: ../examples/data/core.h5

inputs:
  raw: ${scan}::/exchange/data  # angle, row, column
  flats: ${scan}::/exchange/data_white
  darks: ${scan}::/exchange/data_dark
  theta: ${scan}::/exchange/theta  # in degrees

steps:
  dark: mean(darks, axis=0)
  clean: remove_outliers(raw, threshold=8000, axes=(1, 2))
  transmission: (clean - dark) / maximum(mean(flats, axis=0) - dark, 1)
  absorption: -log(maximum(transmission, 0.001))

  # A stripe would become a ring. Once each pixel's values are sorted, it stands out from its neighbours.
  window: 21  # columns; more than twice the widest stripe
  ranks: argsort(argsort(absorption, axis=0), axis=0)
  even: take_along_axis(median_filter(sort(absorption, axis=0), size=window, axes=2), ranks, axis=0)

  # Opposite projections mirror each other, so their convolution peaks at twice the centre.
  angles: astype(theta, "float32")
  missing: (angles[0] + 180 - angles[-1]) / (angles[-1] - angles[-2])  # steps that the scan ends early
  opposite: absorption[-1] + missing * (absorption[-1] - absorption[-2])
  match: sum(fftconvolve(absorption[0], opposite, axes=1), axis=0)
  center: argmax(map_coordinates(match, [arange(0, match.size, 0.1)])) / 20

  slices: iradon(even.transpose(1, 2, 0), angles, center=center)

  # The middle slice sets the grey levels, so that the others are reconstructed only once.
  levels: percentile(slices[raw.shape[1] // 2], [0.1, 99.9])
  grey: rescale_intensity(slices, (levels[0], levels[1]), "uint8")

outputs:
  grey: ${scan.parent}/${scan.stem}-slices.tif
  center: print
