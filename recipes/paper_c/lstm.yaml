# Paper C: three LSTMs on 40 MFCCs, under the paper's random split and a leak-free one.
# Our choice: the last layer's states are averaged over time.
extends: _shared.yaml
backbone: {coefficients: 40, window_s: 3}
cleanup: {start_s: 0.5, duration_s: 3}
head: {name: lstm, layers: [128, 256, 128], dropout: 0.5, depths: last}
