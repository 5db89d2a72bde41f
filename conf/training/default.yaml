batch_size: 256
max_epochs: 30
metric: null            # what early stopping watches; null is auc, average_loss or rmse, by the task
patience: 3             # validations without a new best before training stops
eval_every_steps: null  # steps between validations and checkpoints; null is one epoch
class_weights: null     # balanced, or a weight for each class
warm_start: null        # a model folder, or a URI such as models:/NAME@champion
xla: null               # compiled kernels for the tables; null uses them where they pay
bfloat16: false         # faster hidden layers, on processors that have it
threads: null           # null is every core; a run repeats exactly with the same seed and threads
