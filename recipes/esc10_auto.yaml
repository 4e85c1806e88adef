# ESC-10 with no options: the backbone is chosen inside each fold.
data: esc10
