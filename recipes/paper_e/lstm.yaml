# Paper E: three LSTMs on EMODB's MFCCs, with shared and with separate speakers.
extends: _shared.yaml
head: {name: lstm, layers: [128, 256, 128], dropout: 0.6, depths: last}
