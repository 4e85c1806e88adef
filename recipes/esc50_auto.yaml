# ESC-50 with no options: the backbone is chosen inside each fold.
data: esc50
