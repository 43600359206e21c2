# Deskew each time point of a lattice light-sheet series, deconvolve it, and project it along z.
#
#   python examples/make_data.py
#   clstream run configs/lattice.yaml

inputs:
  raw: ../examples/data/lattice.h5::/data  # time, plane, y, x
  psf: ../examples/data/lattice.h5::/psf  # z, y, x; deskewed, and without its background

steps:
  angle: deg2rad(31.8)  # between the sheet and the direction of the scan
  dz: 0.3  # micrometres that the stage moves between planes
  dx: 0.104  # micrometres in a pixel
  background: 100

  shear: dz * cos(angle) / dx
  width: raw.shape[3] + astype(ceil(shear * (raw.shape[1] - 1)), "int32")
  sheared: >-
    affine_transform(
      maximum(raw - background, 0),
      [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, -shear, 0, 1]],
      output_shape=raw.shape[:3] + (width,),
      order=1,
    )
  deskewed: sheared.with_metadata(dims=["t", "z", "y", "x"], spacing=(None, dz * sin(angle), dx, dx))
  sharp: maximum(richardson_lucy(deskewed, psf / sum(psf), 10), 0)
  projection: max(sharp, axis="z")

outputs:
  sharp: {path: "../examples/data/lattice_out.h5::/sharp", dtype: uint16}
  projection: {path: "../examples/data/lattice_out.h5::/projection", dtype: uint16}
