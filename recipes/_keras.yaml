# Training as a plain Keras script does it, which the papers' small networks assume: a constant rate, no clipping, and
# every training clip learnt from. Levels stay as they are, and no views or linear head are added.
# The last epoch is tested.
cleanup: {normalize: false}
train:
  degraded_views: false
  with_linear: false
  optimizer: adam
  lr: 0.001
  eps: 1.0e-7
  batch_size: 32
  epochs: 100
  schedule: constant
  warmup: 0
  clip_norm: null
  validation: 0
