# Cells counted in every image of a folder, with a row of numbers for each image.
#
#   python examples/make_data.py
#   clstream run configs/wells.yaml --each "image=examples/data/wells/*.tif" --table examples/data/wells.csv

vars:
  image: ../examples/data/wells/well-1.tif  # without --each, the job runs on this one

inputs:
  raw: ${image}

steps:
  sigma: 1.5
  smooth: gaussian_filter(raw, sigma=sigma)
  threshold: threshold_otsu(smooth)
  mask: smooth > threshold
  labels: label(mask)[0]
  count: max(labels)
  coverage: mean(mask)

outputs:
  labels: {path: "${image.parent}/labels/${image.stem}.h5::/labels", compression: gzip}
  threshold: print
  count: print
  coverage: print
