# Two OpenCL kernels of your own among the built-in steps.
#
#   python examples/make_data.py
#   clstream run configs/own_kernel.yaml

inputs:
  raw: ../examples/data/scan.h5::/exchange/data

kernels:
  anscombe: {path: own_kernel.cl, name: anscombe}
  bilateral: {path: own_kernel.cl, name: bilateral, halo: [0, 2, 2], mode: nearest}

steps:
  clean: median_filter(raw, size=(1, 1, 3))
  even: anscombe(clean, gain=4)
  denoised: bilateral(even, spread=3)

outputs:
  denoised: ../examples/data/denoised.h5::/denoised
