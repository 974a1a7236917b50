"""RLDS datasets as TensorFlow Datasets stores them, read without TensorFlow."""
