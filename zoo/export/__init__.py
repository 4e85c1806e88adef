"""A model as one ONNX file or a transformers checkpoint, and what it costs once deployed."""
