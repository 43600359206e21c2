# X-ray tomography in the Data Exchange layout: from counts to denoised absorption.
#
#   python examples/make_data.py
#   clstream run configs/tomography.yaml

inputs:
  raw: ../examples/data/scan.h5::/exchange/data          # angle, row, column
  flats: ../examples/data/scan.h5::/exchange/data_white  # the beam with no sample
  darks: ../examples/data/scan.h5::/exchange/data_dark   # no beam

steps:
  sigma: 1.5
  dark: mean(darks, axis=0)
  flat: mean(flats, axis=0)
  transmission: (raw - dark) / maximum(flat - dark, 1)
  absorption: -log(maximum(transmission, 1e-6))
  clean: median_filter(absorption, size=3)
  smooth: gaussian_filter(clean, sigma=(0, sigma, sigma))
  peak: max(smooth)

outputs:
  smooth: ../examples/data/absorption.h5::/absorption
  peak: print
