"""The network's work on the photo in sight, kept so that a pan or another strength need not repeat it."""

from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from varlide.ops.tiling import Box

if TYPE_CHECKING:
    from varlide.restorer import Analysis

# All of a 12 MP photo, in about 500 MB.
_MOST_PIXELS = 13_000_000


class KeptTiles(OrderedDict[Box, Any]):
    """The `kept` of `Restorer.render`, for one analysis at a time. The least recently used tiles go first."""

    _analysis: Analysis | None = None

    def of(self, analysis: Analysis) -> KeptTiles:
        if analysis is not self._analysis:
            self.clear()
            self._analysis = analysis
        return self

    def drop(self, analysis: Analysis) -> None:
        if analysis is self._analysis:
            self.clear()
            self._analysis = None

    def cover(self, analysis: Analysis, region: Box) -> bool:
        return analysis is self._analysis and sum(_area(tile & region) for tile in self) == _area(region)

    def __setitem__(self, tile: Box, layers: Any) -> None:
        super().__setitem__(tile, layers)
        self.move_to_end(tile)
        while sum(map(_area, self)) > _MOST_PIXELS:
            self.popitem(last=False)


def _area(box: Box) -> int:
    return 0 if box.empty else box.width * box.height
