"""Settings for the whole process, which the command may make and a library must not."""

import io
import os
import sys
import warnings

from varlide.batch.allocator import keep_freed_memory


def prepare_process() -> None:
    """Call before torch is imported: it reads its environment once."""
    keep_freed_memory()
    warnings.filterwarnings("ignore", module="PIL")  # its remarks on odd metadata name no file
    if "OMP_WAIT_POLICY" not in os.environ:
        # Threads that spin for long take the core from the one that they wait for, if another program is
        # busy. A short spin spares some of the cost of waking them.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # Linux
        os.environ.setdefault("KMP_BLOCKTIME", "0")  # macOS and Windows
    # Within one Fourier transform, MKL's threads wait for each other by spinning, whatever OpenMP is told.
    os.environ.setdefault("MKL_DOMAIN_NUM_THREADS", "MKL_DOMAIN_FFT=1")
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # what Apple's GPU lacks runs on the CPU
    # On Windows a pipe or file has a legacy code page, which lacks most characters that a name can have.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
