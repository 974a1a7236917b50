"""Read TorchRL replay buffers, which are memory-mapped TensorDicts, without torch."""
