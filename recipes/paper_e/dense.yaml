# Paper E: three dense layers on EMODB's MFCCs, averaged over time, with shared and with separate speakers.
extends: _shared.yaml
head: {name: mlp, layers: [125, 250, 125], dropout: 0.6, depths: last}
