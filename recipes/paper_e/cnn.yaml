# Paper E: one convolution on EMODB's MFCCs, with shared and with separate speakers.
extends: _shared.yaml
head: {name: cnn, dropout: 0, depths: last}
