# Paper A: three CNNs from ImageNet, with time stretch and pitch shift.
extends: _cnn.yaml
augment: [time_stretch, pitch_shift]
