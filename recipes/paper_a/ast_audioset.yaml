# Paper A: AST from AudioSet, with no augmentation.
extends: _ast.yaml
augment: []
