"""Read, edit, check, convert and load robot demonstration datasets.

    data = demoreel.open("bridge/1.0.0")
    data[3]["action"][10:20]
    demoreel.write(data, "out", format="lerobot")

`__init__.pyi` lists the public names. Each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
