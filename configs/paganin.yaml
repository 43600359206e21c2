# This is reconstruction.yaml with Paganin's filter, for a scan with phase contrast. The filter takes
# whole projections and the slices take whole sinograms, so a large scan goes through scratch.
#
#   python examples/make_data.py
#   clstream run configs/paganin.yaml

inputs:
  raw: ../examples/data/scan.h5::/exchange/data  # angle, row, column
  flats: ../examples/data/scan.h5::/exchange/data_white
  darks: ../examples/data/scan.h5::/exchange/data_dark
  theta: ../examples/data/scan.h5::/exchange/theta  # in degrees

steps:
  wavelength: 6.2e-11  # metres, at 20 keV
  distance: 0.05  # metres from the sample to the detector
  pixel: 6.5e-6  # metres
  delta_over_beta: 100
  margin: 32  # pixels; several times the filter's blur, so that opposite edges do not mix

  dark: mean(darks, axis=0)
  clean: remove_outliers(raw, threshold=8000, axes=(1, 2))
  transmission: (clean - dark) / maximum(mean(flats, axis=0) - dark, 1)

  padded: pad(transmission, ((0, 0), (margin, margin), (margin, margin)), "edge")
  frequency: hypot(fft.fftfreq(padded.shape[1], pixel)[:, None], fft.rfftfreq(padded.shape[2], pixel))
  gain: 1 / (1 + pi * wavelength * distance * delta_over_beta * frequency**2)
  filtered: fft.irfft2(fft.rfft2(padded) * gain, padded.shape[1:])
  absorption: -log(maximum(filtered[:, margin:-margin, margin:-margin], 0.001))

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
  grey: ../examples/data/paganin.h5::/slices
  center: print
