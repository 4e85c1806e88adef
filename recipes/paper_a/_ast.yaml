# Shared by the AST rows of "Transformers for Urban Sound Classification: A Comprehensive Performance Evaluation".
# Its other datasets are data=esc50 and data=urbansound8k. The batch is the paper's; the rate, decay, epochs and masks
# are from AST's own recipe for ESC-50. The last epoch is tested, never the best on the test fold.
data: esc10
backbone: {name: ast, weights: audioset}
head: {name: linear, depths: last}
augment: [specaugment]
cleanup: {normalize: false}
train:
  degraded_views: false
  unfreeze: all
  epochs: 25
  batch_size: 48
  optimizer: adamw
  lr: 1.0e-5
  schedule: exponential
  warmup: 0
  label_smoothing: 0
  validation: 0
  average: 0
