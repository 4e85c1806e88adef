# Paper A: AST from AudioSet with SpecAugment, with four optimisers.
extends: _ast.yaml
grid:
  train.optimizer: [adam, adamw, adamax, nadam]
