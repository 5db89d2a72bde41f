# What `widedeep promote` asks of a version. Editing this file reruns no stage.

# Of every version:
beat_constant: true  # a lower loss than the best constant prediction has
floors: {}           # the worst value a metric may have, such as {auc: 0.9} or {rmse: 2.5}
dry_run: true        # finite predictions for missing and unseen values

# Once there is a champion:
metric: null         # what the two are compared by; null is auc, average_loss or rmse, by the task
margin: null         # how much worse it may be; null is 0.01 of a score, or 0.02 (2%) of the champion's error
require_gain: false  # true asks for a proven gain instead
confidence: 0.95
calibration: 0.15    # the most calibration error, as a share of the labels' spread; null is off
slices: null         # columns to check value by value, such as [country]; null is the usual segments and report.segments
slice_rows: 200      # smaller slices aren't judged
slice_margin: 0.05   # a slice is clearly worse if its loss is proven to rise by more than this share
latency_ms: 50       # the median for one row; null is off
