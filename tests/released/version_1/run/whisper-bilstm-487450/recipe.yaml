data:
  name: files
  path: /tmp/tmpnim6zq5q/tones
  columns: null
  multi_label: false
  skip_bad: false
  letter_case: refuse
split:
  name: auto
  folds: 2
  train: null
  validation: null
  test: null
  seed: 0
backbone:
  name: whisper
  weights: none
  config:
    d_model: 4
    encoder_layers: 1
    encoder_attention_heads: 1
    encoder_ffn_dim: 8
    num_mel_bins: 16
head:
  name: bilstm
  units: 4
  dropout: 0.3
augment: []
cleanup:
  spectral_gate: false
  min_max: false
  remove_silence: false
  start_s: 0.0
  duration_s: null
train:
  unfreeze: none
  epochs: 15
  batch_size: 32
  micro_batch: null
  optimizer: adamw
  lr: 0.001
  head_lr: null
  eps: 1e-08
  weight_decay: 0.01
  warmup: 0.1
  schedule: cosine
  clip_norm: 1.0
  label_smoothing: 0.0
  class_weights: none
  validation: 0.1
  patience: null
  views: 3
  checkpointing: false
  precision: auto
  device: auto
  workers: null
seed: 0
metrics: []
deployment: none
