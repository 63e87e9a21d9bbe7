"""The cost of running `varlide restore` again on finished files: `python benchmarks/resume.py [COUNT]`.

The files are a few bytes each, and the record is written directly, since a resumed run opens neither.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from varlide.batch.record import RECORD, Entry, File
from varlide.batch.settings import Settings

count, recipe = int(sys.argv[1]) if sys.argv[1:] else 100_000, Settings().recipe()
with tempfile.TemporaryDirectory() as folder:
    inputs, results = Path(folder, "in"), Path(folder, "out")
    inputs.mkdir()
    results.mkdir()
    with (results / RECORD).open("w") as record:
        for name in map("{}.jpg".format, range(count)):
            for path in (inputs / name, results / name):
                path.write_text(name)
            entry = Entry(name, name, recipe, File(inputs / name).mark(), File(results / name).mark())
            record.write(2 * (json.dumps(entry) + "\n"))  # as a run does, before and after its rename
    subprocess.run([sys.executable, "-m", "varlide", "restore", inputs, "-o", results], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{usage.ru_utime + usage.ru_stime:.1f} s of processor time, {usage.ru_maxrss / 1024:.0f} MB")
