"""`varlide assess`: print what a restoration would find."""

import dataclasses
from json import dumps
from pathlib import Path

from varlide.cli.common import DEFAULT_MODEL, ModelFlags, Positive, Switch, console, expand_wildcards
from varlide.errors import VarlideError
from varlide.media.formats import MAX_MEGAPIXELS, find_pictures
from varlide.options import Options


def assess(
    inputs: list[Path],
    /,
    *,
    json: Switch = False,
    max_megapixels: Positive = MAX_MEGAPIXELS,
    model: ModelFlags = DEFAULT_MODEL,
) -> int:
    """Name each picture's shake, and score its visibility and blur from 0 to 1 (well lit, very blurred).

    Parameters
    ----------
    inputs
        Pictures and folders. Folders are searched recursively.
    json
        Print one JSON line for each file.
    max_megapixels
        Refuse larger pictures.
    """
    inputs = expand_wildcards(inputs)
    paths = [path for given in inputs for path in (find_pictures(given) if given.is_dir() else [given])]
    if not paths:
        raise VarlideError(f"{', '.join(map(str, inputs))}: no pictures found")

    from varlide.media.pictures import read_pages
    from varlide.pages import Findings
    from varlide.restorer import Restorer

    restorer = Restorer.load(**dataclasses.asdict(model))
    status = 0
    for path in paths:
        try:
            found = Findings.of(
                restorer.analyse(read_pages(path, max_megapixels=max_megapixels)[0].pixels, Options())
            )
        except VarlideError as error:
            console.print(f"varlide: {error}")
            status = 1
            if json:
                print(dumps({"input": str(path), "error": str(error)}), flush=True)
            continue
        line = f"visibility {found.visibility:.2f}  blur {found.blur:.2f}  {found.shake}  {path}"
        print(dumps({"input": str(path), **found._asdict()}) if json else line, flush=True)
    return status
