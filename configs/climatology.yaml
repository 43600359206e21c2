# The mean of each month, each day's departure from it, and each year's snowiest day.
# The dates may be in any calendar. The results keep their coordinates.
#
#   python examples/make_data.py
#   clstream run configs/climatology.yaml

inputs:
  snow: ../examples/data/snow.nc::/prsn  # time, lat, lon

steps:
  monthly: groupby_reduce(snow, "time.month", "nanmean")
  anomaly: snow - groupby_reduce(snow, "time.month", "nanmean", expand=True)
  peak: groupby_reduce(snow, "time.year", "nanmax")
  peak_index: groupby_reduce(snow, "time.year", "nanargmax")  # counted along the whole time axis
  peak_day: take(snow.coordinate("time.dayofyear"), peak_index)

outputs:
  monthly: ../examples/data/climatology.nc::/monthly
  anomaly: ../examples/data/climatology.nc::/anomaly
  peak: ../examples/data/climatology.nc::/peak
  peak_day: {path: "../examples/data/climatology.nc::/peak_day", dtype: int16}
