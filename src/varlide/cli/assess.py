"""`varlide assess`: print the two scores that steer a restoration."""

import dataclasses
from json import dumps
from pathlib import Path

from varlide.cli.common import DEFAULT_MODEL, ModelFlags, Switch, console, expand_wildcards
from varlide.errors import VarlideError
from varlide.media.formats import find_pictures


def assess(
    inputs: list[Path],
    /,
    *,
    json: Switch = False,
    model: ModelFlags = DEFAULT_MODEL,
) -> int:
    """Score pictures from 0 to 1 for visibility (1 is well lit) and blur (1 is very blurred).

    Parameters
    ----------
    inputs
        Pictures and folders. Folders are searched recursively.
    json
        Print one JSON line for each file.
    """
    inputs = expand_wildcards(inputs)
    paths = [path for given in inputs for path in (find_pictures(given) if given.is_dir() else [given])]
    if not paths:
        raise VarlideError(f"{', '.join(map(str, inputs))}: no pictures found")

    from varlide.media.pictures import read_pages
    from varlide.restorer import Restorer

    restorer = Restorer.load(**dataclasses.asdict(model))
    status = 0
    for path in paths:
        try:
            scores = restorer.assess(read_pages(path)[0].pixels)
        except VarlideError as error:
            console.print(f"varlide: {error}")
            status = 1
            if json:
                print(dumps({"input": str(path), "error": str(error)}), flush=True)
            continue
        line = f"visibility {scores.visibility:.2f}  blur {scores.blur:.2f}  {path}"
        print(dumps({"input": str(path), **scores._asdict()}) if json else line, flush=True)
    return status
