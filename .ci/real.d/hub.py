"""Reads a model of Hugging Face with NumPy alone, which spares the converters an install of PyTorch."""

import json
import struct
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download


class Model:
    def __init__(self, name):
        self.folder = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))

    def json(self, file):
        return json.loads((self.folder / file).read_text(encoding="utf-8"))

    def tensors(self):
        """Yields each tensor's name, and its values as float32."""
        data = (self.folder / "model.safetensors").read_bytes()
        (header_size,) = struct.unpack_from("<Q", data)
        header = json.loads(data[8 : 8 + header_size])
        header.pop("__metadata__", None)
        body = memoryview(data)[8 + header_size :]
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            if entry["dtype"] == "BF16":  # It is the upper half of a float32.
                values = (np.frombuffer(body[start:end], "<u2").astype("<u4") << 16).view("<f4")
            else:
                values = np.frombuffer(body[start:end], {"F32": "<f4", "F16": "<f2"}[entry["dtype"]])
            yield name, values.astype("<f4").reshape(entry["shape"])
