"""The built-in backbones' networks, in torch. Each is made from its description in `backbones/`."""
