"""The product's real code, timed beside its peers."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime, which is a peer, reads this as it is imported.
