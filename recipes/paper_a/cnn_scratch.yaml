# Paper A: three CNNs from random weights, with four optimisers.
extends: _cnn.yaml
backbone: {weights: none}
