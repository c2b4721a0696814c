"""Gives what the tests export to ONNX's checker and ONNX Runtime. Usage: check_exports.py TESTS"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

with tempfile.TemporaryDirectory() as folder:
    environment = os.environ | {"XGRAD_TEST_EXPORTS": folder}
    subprocess.run([sys.argv[1], "exports: *"], env=environment, check=True)
    paths = sorted(Path(folder).glob("*.onnx"))
    assert len(paths) >= 5, paths
    for path in paths:
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        for size in (1, 7):
            x, y = (np.load(path.with_suffix(f".{size}.{kind}.npy")) for kind in "xy")
            (got,) = session.run(None, {session.get_inputs()[0].name: x})
            np.testing.assert_allclose(got, y, 1e-5, 1e-5, err_msg=path.stem, strict=True)
