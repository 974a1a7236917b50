"""An episode as Mobile ALOHA's recorder stores it: RGB arrays handed to OpenCV's encoder.

Usage: robomimic_record.py FILE
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from support.hdf5_files import frames, numbers, padded, write_file

if __name__ == "__main__":
    quality = [cv2.IMWRITE_JPEG_QUALITY, 50]
    files = [cv2.imencode(".jpg", rgb, quality)[1].tobytes() for rgb in frames(7, 3, 0, (80, 80))]
    arrays = {
        name: numbers(7, 3, 14, dtype=np.float32)
        for name in ("action", "observations/qpos", "observations/qvel")
    }
    arrays["observations/images/cam_high"] = padded(files)
    write_file(Path(sys.argv[1]), arrays, {"/": {"sim": False, "compress": True}})
