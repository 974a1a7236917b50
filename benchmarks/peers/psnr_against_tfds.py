"""An output's PSNR against the pixels that TFDS gave its writer. Runs in the peers' environment.

Usage: psnr_against_tfds.py SOURCE OUTPUT
"""

import sys
from pathlib import Path

import tensorflow as tf

sys.path.append(str(Path(__file__).parents[1]))

from measure import psnr

if __name__ == "__main__":
    source, output = map(Path, sys.argv[1:])
    print(psnr(source, output, lambda data: tf.image.decode_image(bytes(data), channels=3)))
