# EMODB with no options: the backbone is chosen inside each fold.
data: emodb
