# How a score becomes a decision. It is chosen on held-out rows and stored in the model. null is off.

# The threshold behind a binary model's `class`, which is otherwise 0.5. Give the costs, one of the others, or both.
costs:                  # of each mistake, in any unit; if only one is given, the other is 1
  false_positive: null  # acting on a row in vain
  false_negative: null  # missing a positive
min_precision: null     # the least share of positives among the rows acted on
min_recall: null        # the least share of the positives to act on
top_share: null         # the share of all rows to act on

# An interval around a predicted number, as the columns `lower` and `upper`.
coverage: null          # the share of the labels that it is to hold, such as 0.8
