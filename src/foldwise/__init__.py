"""From an image competition's files to a submission and a validation score to believe."""

import os
import sys

# NumPy and SciPy each have their own OpenBLAS, whose idle threads would spin on the cores that the other needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
# With its telemetry package out of reach, OpenVINO uses a stub that sends nothing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
