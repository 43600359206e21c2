# Each year's departure from the mean temperature, smoothed over land only.
# The result keeps its coordinates, so xarray opens it with times and latitudes.
#
#   python examples/make_data.py
#   clstream run configs/climate.yaml

inputs:
  temperature: ../examples/data/temperature.nc::/tg_mean  # time, lat, lon; NaN at sea

steps:
  normal: nanmean(temperature, axis=0)
  anomaly: temperature - normal
  sigma: 2  # grid cells
  smooth: gaussian_filter(anomaly, sigma=(0, sigma, sigma), mode="nearest", skipna=True)
  yearly: nanmean(anomaly, axis=(1, 2))

outputs:
  smooth: {path: "../examples/data/anomaly.nc::/anomaly", compression: gzip}
  yearly: print
