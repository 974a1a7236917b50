"""Apply torchvision's transforms, with given parameters, to images. Usage: IN OUT"""

import pickle
import sys
from pathlib import Path

import torch
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

results = {}
for name, (image, steps) in pickle.loads(Path(sys.argv[1]).read_bytes()).items():
    tensor = torch.tensor(image).permute(2, 0, 1) / 255
    for function, *arguments in steps:
        options = {"interpolation": InterpolationMode.BILINEAR} if function == "rotate" else {}
        tensor = getattr(transforms, function)(tensor, *arguments, **options)
    results[name] = tensor.numpy()
Path(sys.argv[2]).write_bytes(pickle.dumps(results))
