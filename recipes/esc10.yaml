# YAMNet under a linear head on ESC-10: seconds on a laptop.
data: esc10
backbone: yamnet
