# Paper A: three CNNs from ImageNet, with four optimisers.
extends: _cnn.yaml
