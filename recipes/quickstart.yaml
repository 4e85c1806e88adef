# A first run on synthetic sounds: a frozen ResNet-18 under two heads.
data: demo
backbone: resnet18
grid:
  head: [linear, bilstm]
