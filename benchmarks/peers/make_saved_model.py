"""YAMNet as a SavedModel with the TFLite file's weights, so that every route runs the same network. This is not timed.

Usage: make_saved_model.py LAYERS_NPZ SAVED_MODEL
"""

import sys

import numpy as np
import tensorflow as tf

STRIDES = [1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1]


class Yamnet(tf.Module):
    def __init__(self, layers):
        orders = [(2, 3, 0, 1) if i % 2 else (2, 3, 1, 0) for i in range(27)]
        self.kernels = [tf.Variable(layers[f"weight{i}"].transpose(order)) for i, order in enumerate(orders)]
        self.biases = [tf.Variable(layers[f"bias{i}"]) for i in range(27)]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def __call__(self, wave):
        lacking = 15600 - tf.shape(wave)[0]
        spectrum = tf.abs(tf.signal.stft(tf.pad(wave, [[0, tf.maximum(lacking, lacking % 7680)]]), 400, 160, 512))
        mel = tf.math.log(spectrum @ tf.signal.linear_to_mel_weight_matrix(64, 257, 16000, 125, 7500) + 0.001)
        x = tf.signal.frame(mel, 96, 48, axis=0)[..., None]
        for i, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            if i % 2:
                x = tf.nn.depthwise_conv2d(x, kernel, [1, STRIDES[i // 2], STRIDES[i // 2], 1], "SAME")
            else:
                x = tf.nn.conv2d(x, kernel, 1 if i else 2, "SAME")
            x = tf.nn.relu6(tf.nn.bias_add(x, bias))
        return tf.reduce_mean(x, [1, 2])


tf.saved_model.save(Yamnet(np.load(sys.argv[1])), sys.argv[2])
