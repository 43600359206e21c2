# Nuclei in a stack, split where they touch, and measured in micrometres.
#
#   python examples/make_data.py
#   clstream run configs/nuclei.yaml

vars:
  stack: ../examples/data/nuclei/stack-1.tif

inputs:
  raw: ${stack}  # z, y, x

steps:
  voxel: raw.spacing  # micrometres; for a file without a spacing, write a list of three numbers
  sigma: 2
  smooth: gaussian_filter(raw, sigma=sigma)
  bright: smooth > threshold_otsu(smooth)
  mask: binary_fill_holes(bright, axes=[1, 2])  # plane by plane, as a nucleolus may be open at the top

  # Each nucleus has one deepest point. The watershed then divides the mask at its narrow places.
  depth: gaussian_filter(distance_transform_edt(mask, sampling=voxel), sigma=2)
  peaks: (depth == maximum_filter(depth, size=29)) & (depth > 1)  # a little less than a nucleus's width
  markers: label(binary_dilation(peaks, iterations=3))[0]  # peaks of equal depth join
  split: watershed(-depth, markers, mask=mask)

  labels: relabel_sequential(remove_small_objects(split, max_size=2000))[0]
  table: regionprops_table(labels, raw, ["label", "area", "centroid", "intensity_mean"], spacing=voxel)
  count: max(labels)

outputs:
  raw: {path: "${stack.parent}/results/${stack.stem}.ome.zarr", compression: zstd}
  labels: {path: "${stack.parent}/results/${stack.stem}.ome.zarr::/labels/nuclei", compression: zstd}
  table: ${stack.parent}/results/${stack.stem}.csv
  count: print
