data:
  name: files
  path: /data/field
  audio: null
  columns: null
  sheet: null
  labels_from: auto
  class_level: null
  label_separator: null
  group_from: null
  infer_groups: false
  channel: null
  multi_label: false
  skip_bad: false
  letter_case: refuse
  unnamed: null
  point_s: 0.2
task: detect
split:
  name: auto
  folds: 2
  train: null
  validation: null
  test: null
  seed: 0
backbone:
  name: ast
  weights: none
  frames: null
  stride: null
  patchout: 0.0
  bands: null
  config:
    hidden_size: 4
    num_hidden_layers: 2
    num_attention_heads: 1
    intermediate_size: 8
    max_length: 128
head:
  name: cnn
  units: 8
  dropout: 0.0
augment: []
cleanup:
  slow_down: 1.0
  spectral_gate: false
  min_max: false
  remove_silence: false
  start_s: 0.0
  duration_s: null
train:
  unfreeze: none
  epochs: 6
  batch_size: 8
  micro_batch: null
  optimizer: adamw
  lr: 0.02
  head_lr: null
  eps: 1e-08
  weight_decay: 0.05
  warmup: 0.1
  schedule: cosine
  clip_norm: 1.0
  label_smoothing: 0.0
  class_weights: auto
  validation: 0.25
  false_alarms_per_hour: null
  patience: null
  views: 3
  checkpointing: false
  precision: auto
  device: auto
  workers: null
seed: 0
metrics: []
deployment: none
