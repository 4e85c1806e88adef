"""Front ends, backbones and heads."""
