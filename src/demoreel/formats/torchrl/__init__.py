"""TorchRL replay buffers: memory-mapped TensorDicts, read without torch."""
