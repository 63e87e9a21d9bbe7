"""Editing XMP packets. One that needs no change keeps its bytes."""

import hashlib
import re
from contextlib import suppress
from typing import Any
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_NAMESPACES = {
    "Container": "http://ns.google.com/photos/1.0/container/",
    "GCamera": "http://ns.google.com/photos/1.0/camera/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
}
_EMPTY = (
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}"><rdf:Description rdf:about=""/>'
    "</rdf:RDF></x:xmpmeta>"
).encode()
_WRAPPER = b'<?xpacket begin="\xef\xbb\xbf" id="W5M0MpCehiHzreSzNTczkc9d"?>%s<?xpacket end="w"?>'
_DESCRIPTION = re.compile(rb"""<rdf:Description(?:\s+[^\s=]+\s*=\s*(?:"[^"]*"|'[^']*'))*\s*(/?)>""")

Property = minidom.Attr | minidom.Element


def without(xmp: bytes, names: bytes) -> bytes:
    """Remove the properties whose prefixed names match a pattern. It works on malformed XML too."""
    xmp = re.sub(rb"""\s(?:%s)\s*=\s*(?:"[^"]*"|'[^']*')""" % names, b"", xmp)
    return re.sub(rb"(?s)<(%s)(?=[\s/>])(?:[^>]*/>|.*?</\1\s*>)" % names, b"", xmp)


def attributes(values: dict[str, object]) -> str:
    return "".join(f' {name}="{value}"' for name, value in values.items())


def with_properties(xmp: bytes | None, values: dict[str, object], elements: str = "") -> bytes:
    """Add to the first description, which is the only one that some phones read."""
    found = _DESCRIPTION.search(xmp or b"") or _DESCRIPTION.search(_WRAPPER % _EMPTY)
    assert found
    tag, added = found[0].rstrip(b"/>"), attributes(values)
    undeclared: dict[str, object] = {
        f"xmlns:{prefix}": uri
        for prefix, uri in _NAMESPACES.items()
        if f" {prefix}:" in added + elements.replace("<", " ")
        and not re.search(rb"xmlns:%s\s*=" % prefix.encode(), tag)
    }
    rest = f"{attributes(undeclared)}{added}>{elements}{'</rdf:Description>' if found[1] else ''}"
    return found.string[: found.start()] + tag + rest.encode() + found.string[found.end() :]


def joined(xmp: bytes, extension: bytes) -> bytes | None:
    """A JPEG's two packets as one, or None if either is malformed."""
    with suppress(ExpatError, IndexError):
        document = parse(xmp)
        for moved in _properties(parse(extension)):
            _move(moved, _descriptions(document)[0])
        return serialise(document)
    return None


def split(xmp: bytes, limit: int) -> tuple[bytes, bytes]:
    """A packet within the limit, and an extension with the longest properties (XMP, part 3, 1.1.3.1)."""
    if len(xmp) > limit:
        with suppress(ExpatError):
            document, extension = parse(xmp), parse(_EMPTY)
            properties = sorted(_properties(document), key=_length)
            room = limit - 200  # for the pointer to the extension
            excess = len(serialise(document)) - room
            while excess > 0 and properties:
                excess -= _length(properties[-1])
                _move(properties.pop(), _descriptions(extension)[0])
            if not _properties(extension):  # it was only padded
                return serialise(document), b""
            pointer: dict[str, object] = {"xmpNote:HasExtendedXMP": digest(serialise(extension))}
            return with_properties(serialise(document), pointer), serialise(extension)
    return xmp, b""


def digest(extension: bytes) -> str:
    return hashlib.md5(extension, usedforsecurity=False).hexdigest().upper()


def parse(xmp: bytes) -> minidom.Document:
    return minidom.parseString(xmp.strip(b"\0 \r\n"))


def serialise(document: minidom.Document) -> bytes:
    return "".join(node.toxml() for node in document.childNodes).encode()


def _descriptions(document: minidom.Document) -> list[minidom.Element]:
    return [child for rdf in document.getElementsByTagNameNS(_RDF, "RDF") for child in _elements(rdf)]


def _properties(document: minidom.Document) -> list[Property]:
    found: list[Property] = []
    for description in _descriptions(document):
        pairs = description.attributes.values()
        found += [pair for pair in pairs if pair.namespaceURI not in (None, _RDF, XMLNS_NAMESPACE)]
        found += _elements(description)
    return found


def _elements(parent: minidom.Element) -> list[minidom.Element]:
    return [child for child in parent.childNodes if isinstance(child, minidom.Element)]


def _length(node: Property) -> int:
    return len((node.name + node.value if isinstance(node, minidom.Attr) else node.toxml()).encode())


def _move(node: Any, description: minidom.Element) -> None:
    """Move a property to another packet, with the namespaces that were declared around it."""
    owner: Any = node.ownerElement if isinstance(node, minidom.Attr) else node.parentNode
    ancestor = owner
    while isinstance(ancestor, minidom.Element):
        for name, uri in ancestor.attributes.items():
            if name.startswith("xmlns:") and not description.hasAttribute(name):
                description.setAttribute(name, uri)
        ancestor = ancestor.parentNode
    if isinstance(node, minidom.Attr):
        description.setAttribute(node.name, node.value)
        owner.removeAttribute(node.name)
    else:
        description.appendChild(node)
