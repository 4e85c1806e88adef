# Paper C: three dense layers on 60 MFCCs, under the paper's random split and a leak-free one.
# Our choice: the MFCCs are averaged over time.
extends: _shared.yaml
backbone: {window_s: 3}
cleanup: {start_s: 0.5, duration_s: 3}
head: {name: mlp, layers: [125, 250, 125], dropout: 0.5, depths: last}
