# When `widedeep monitor` raises an alarm. Editing this file reruns no stage. A project without it takes these keys
# under `monitoring:` in conf/config.yaml.

# Against the training rows. null turns a rule off.
distance: 0.1             # the most Jensen-Shannon distance of an input, from 0 (the same) to 1 (no overlap)
prediction_distance: 0.1  # and of the predictions; of many classes, the ten likeliest count
missing: 0.05             # the most change in an input's share of missing values, or of one time that fills in for them
unseen: 0.01              # the most rise in its share of values that the model doesn't know
ignore: []                # inputs that are expected to drift, such as [campaign]

# Where there are labels. The loss stands in for the metric if the model has no earlier figure for it, or if under
# 20 labels differ from the commonest. A calibration error that was over the limit at promotion is added to the limit.
metric: null              # what is compared with its value at promotion; null is auc, average_loss or rmse, by the task
margin: null              # how much worse it may be; null is 0.01 of a score, or 0.02 (2%) of an error
calibration: 0.15         # the most calibration error, as a share of the labels' spread; null is off

false_alarms: 0.01        # a rule breaks only beyond chance: unchanged rows raise an alarm in about this share of runs
