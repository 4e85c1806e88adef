# Paper A: AST from random weights, with SpecAugment.
extends: _ast.yaml
backbone: {weights: none}
train: {lr: 1.0e-4}
