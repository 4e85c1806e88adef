# Paper A: AST from ImageNet, with SpecAugment.
extends: _ast.yaml
backbone: {weights: imagenet}
train: {lr: 1.0e-4}
