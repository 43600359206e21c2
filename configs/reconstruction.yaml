# From a raw scan over 180 degrees to 8-bit slices: flat field, outliers, stripes, the centre of
# rotation, and filtered back-projection.
#
#   python examples/make_data.py
#   clstream run configs/reconstruction.yaml

inputs:
  raw: ../examples/data/scan.h5::/exchange/data  # angle, row, column
  flats: ../examples/data/scan.h5::/exchange/data_white
  darks: ../examples/data/scan.h5::/exchange/data_dark
  theta: ../examples/data/scan.h5::/exchange/theta  # in degrees

steps:
  dark: mean(darks, axis=0)
  clean: remove_outliers(raw, threshold=8000, axes=(1, 2))
  transmission: (clean - dark) / maximum(mean(flats, axis=0) - dark, 1)
  absorption: -log(maximum(transmission, 0.001))

  # A stripe would become a ring. Once each pixel's values are sorted, it stands out from its neighbours.
  ranks: argsort(argsort(absorption, axis=0), axis=0)
  even: take_along_axis(median_filter(sort(absorption, axis=0), size=21, axes=2), ranks, axis=0)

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
  grey: ../examples/data/slices.h5::/slices
  center: print
