"""Turning XMP's face regions with the pixels. They are measured on the picture as it was stored."""

from typing import Any
from xml.parsers.expat import ExpatError

from varlide.media.stills import xmp
from varlide.media.stills.orientation import transposes, upright_box

_WORKING_GROUP = "http://www.metadataworkinggroup.com/schemas/regions/"
_AREA, _DIMENSIONS = "http://ns.adobe.com/xmp/sType/Area#", "http://ns.adobe.com/xap/1.0/sType/Dimensions#"
_MICROSOFT = "http://ns.microsoft.com/photo/1.2/t/Region#"

OTHER_REGIONS = rb"Iptc4xmpExt:ImageRegion|acdsee-rs:Regions"
"""Those that are not turned here."""


def with_upright_regions(packet: bytes, orientation: int, width: int, height: int) -> bytes:
    """Turn the Metadata Working Group's and Microsoft's regions, for upright pixels of this size."""
    if orientation == 1 or not (_WORKING_GROUP.encode() in packet or _MICROSOFT.encode() in packet):
        return packet
    try:
        document = xmp.parse(packet)
        for regions in document.getElementsByTagNameNS(_WORKING_GROUP, "Regions"):
            _turn(regions, orientation, width, height)
        for rectangle in _fields(document.documentElement, _MICROSOFT, "Rectangle"):
            left, top, across, down = map(float, rectangle.nodeValue.split(","))
            x, y, across, down = upright_box(left + across / 2, top + down / 2, across, down, orientation)
            rectangle.nodeValue = ", ".join(f"{v:.6f}" for v in (x - across / 2, y - down / 2, across, down))
        return xmp.serialise(document)
    except ExpatError, ValueError:  # no other reader can use them either
        return packet


def _turn(regions: Any, orientation: int, width: int, height: int) -> None:
    sides = _fields(regions, _DIMENSIONS, "w") + _fields(regions, _DIMENSIONS, "h")
    if len(sides) == 2 and transposes(orientation):
        across, down = (side.nodeValue for side in sides)
        if (float(across) - float(down)) * (width - height) > 0:
            return  # these were measured on the upright picture
        sides[0].nodeValue, sides[1].nodeValue = down, across
    for area in regions.getElementsByTagNameNS(_WORKING_GROUP, "Area"):
        fields = [_fields(area, _AREA, name) for name in "xywh"]  # a point or a circle has no w and h
        x, y, across, down = (float(field[0].nodeValue) if field else 0 for field in fields)
        for field, value in zip(fields, upright_box(x, y, across, down, orientation), strict=True):
            for node in field:
                node.nodeValue = f"{round(value, 6):g}"


def _fields(root: Any, namespace: str, name: str) -> list[Any]:
    """The nodes that hold this field's text at or below `root`: XMP may use attributes or elements."""
    holders = [root, *root.getElementsByTagName("*")]
    nodes = [holder.getAttributeNodeNS(namespace, name) for holder in holders]
    nodes += [element.firstChild for element in root.getElementsByTagNameNS(namespace, name)]
    return [node for node in nodes if node is not None and node.nodeValue]
