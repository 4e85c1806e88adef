# YAMNet and ResNet-50, each under both heads, on ESC-10.
data: esc10
grid:
  backbone: [yamnet, resnet50]
  head: [linear, bilstm]
