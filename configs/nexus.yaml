# A NeXus scan whose flats and darks lie among the projections, reduced to 8 bits.
#
#   python examples/make_data.py
#   clstream run configs/nexus.yaml

inputs:
  stack: ../examples/data/scan.nxs::/entry/imaging/data
  image_key: ../examples/data/scan.nxs::/entry/instrument/imaging/image_key

steps:
  projections: stack[image_key == 0]
  flat: mean(stack[image_key == 1], axis=0)
  dark: mean(stack[image_key == 2], axis=0)
  # A stray X-ray lights one pixel of one frame.
  clean: remove_outliers(projections, threshold=3000, size=3, axes=(1, 2))
  absorption: -log(maximum((clean - dark) / maximum(flat - dark, 1), 1e-6))
  low: percentile(absorption, 0.1)
  high: percentile(absorption, 99.9)
  scaled: rescale_intensity(absorption, in_range=(low, high), out_range=(0, 255))

outputs:
  scaled:
    path: ../examples/data/absorption-8bit.h5::/absorption
    dtype: uint8
    compression: gzip
  low: print
  high: print
