"""Read and write RLDS as TensorFlow Datasets stores it, without TensorFlow."""
