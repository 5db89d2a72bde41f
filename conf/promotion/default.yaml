# What `widedeep promote` asks of a version. Editing this file reruns no stage.

# Of every version:
beat_constant: true  # a lower loss than the best constant prediction has
floors: {}           # the worst value a metric may have, such as {auc: 0.9} or {rmse: 2.5}
dry_run: true        # finite predictions for missing and unseen values

# Once there is a champion. The lower bound of the gain over it must be within the margin. The bound comes from a paired
# bootstrap of 200 to 1,000 resamples, in which groups and users stay whole. Fewer than 30 rows or groups always fail.
metric: null         # null is auc for two classes, rmse for regression, ndcg_at_10 for ranking, and else average_loss
margin: null         # how much worse it may be; null is 0.01 of a score, or 0.02 (2%) of the champion's error
require_gain: false  # true asks for a proven gain instead
confidence: 0.95

# The mean gap between predicted and observed, in ten bins and beyond chance, over the labels' mean absolute deviation.
calibration: 0.15    # 7.5 points with even classes, or about 30% too many rare events; null is off

# A slice is clearly worse if its loss is proven to rise by more than slice_margin of the champion's loss, in the slice
# or over all rows, whichever is larger. The confidence holds for all slices together. `slices: []` is off.
slices: null         # any columns of the files, such as [country]; null is the usual segments and report.segments
slice_rows: 200      # smaller slices aren't judged
slice_margin: 0.05

latency_ms: 50       # the median for one row, on this machine and without HTTP; null is off
