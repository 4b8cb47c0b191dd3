import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime, a rival here, reads it as it loads
