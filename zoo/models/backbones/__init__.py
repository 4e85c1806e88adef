"""The built-in backbones as plain data: options, front ends and weights. Nothing here imports torch."""
