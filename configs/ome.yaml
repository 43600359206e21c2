# One channel of an OME-TIFF, as an OME-Zarr with a label image and a table in micrometres.
#
#   python examples/make_data.py
#   clstream run configs/ome.yaml

inputs:
  raw: ../examples/data/cells.ome.tif  # c, z, y, x

steps:
  nuclei: raw.sel(c="DAPI")
  sigma: 0.5  # micrometres
  size: nuclei.spacing
  smooth: gaussian_filter(nuclei, [sigma / size[0], sigma / size[1], sigma / size[2]])
  labels: label(smooth > threshold_otsu(smooth))[0]
  table: regionprops_table(labels, nuclei, ["label", "area", "centroid", "intensity_mean"], spacing=size)

outputs:
  nuclei: {path: ../examples/data/cells.ome.zarr, compression: zstd, pyramid_levels: 5}
  labels: {path: "../examples/data/cells.ome.zarr::/labels/nuclei", compression: zstd}
  table: ../examples/data/cells.csv
