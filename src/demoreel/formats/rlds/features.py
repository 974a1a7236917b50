"""Convert between features.json and the leaves that a record stores.

All three forms are read. The proto form is written, with only the keys that TFDS 4.9.2 knows.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from demoreel.model.errors import DemoreelError
from demoreel.model.field import MAX_BLOCK_BYTES, NUMBER_TYPES, TEXT, Shape, shape_text
from demoreel.model.wording import reason_in
from demoreel.storage.source_file import read_json_object

_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)
_KIND_OF_CLASS = {
    "FeaturesDict": "features_dict",
    "Dataset": "sequence",
    "Sequence": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "Text": "text",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "ClassLabel": "class_label",
    "Audio": "audio",
    "BBoxFeature": "bounding_box",
}
_CLASSES = "tensorflow_datasets.core.features."

Node = dict[str, Any]


class Nesting(NamedTuple):
    """This is a sequence that encloses a leaf."""

    is_dataset: bool
    length: int | None = None


Route = tuple[str | Nesting, ...]


@dataclass(frozen=True)
class Leaf:
    """A leaf is one stored feature. A record holds all its values in one list, in C order."""

    key: str
    dtype: np.dtype[Any]
    shape: Shape
    sequences: Shape
    """These are the lengths of the sequences around it, outermost first."""
    encoding: str = "none"
    """This is `none`, `bytes`, `zlib` or `image`."""
    image_format: str | None = None
    optional: bool = False
    description: str | None = None
    route: Route = ()
    """These are the names and sequences above it in features.json. A name may hold a `/`."""
    node: dict[str, Any] | None = field(default=None, compare=False)
    """This is its entry there, if that is in the proto form and can be written again as it is."""


@dataclass(frozen=True)
class Features:
    leaves: tuple[Leaf, ...]
    unsupported: dict[str, str]
    """This maps a key to its class, where only the author's code can read that class."""
    content: dict[str, Any]


def read_features(path: Path) -> Features:
    return parse_features(read_json_object(path), path)


def parse_features(content: dict[str, Any], path: Path) -> Features:
    unsupported: dict[str, str] = {}
    try:
        leaves = sorted(_leaves(content, (), unsupported), key=lambda leaf: leaf.key)
    except _MALFORMED as error:
        raise DemoreelError(
            f"{path} is not a TFDS feature description that can be read ({reason_in(error)}). "
            "Restore it from a good copy of the dataset."
        ) from error
    return Features(tuple(leaves), unsupported, content)


def snake_case(content: dict[str, Any]) -> dict[str, Any]:
    """Return a key's value, in either of the spellings that protobuf's JSON allows."""
    return {re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in content.items()}


def _leaves(node: dict[str, Any], route: Route, unsupported: dict[str, str]) -> Iterator[Leaf]:
    class_name, kind, payload = _unwrap(node)
    key = "/".join(level for level in route if isinstance(level, str))
    if kind == "features_dict":
        for name, child in payload.get("features", {}).items():
            yield from _leaves(child, (*route, name), unsupported)
    elif kind == "sequence":
        # Protobuf leaves out a length of 0, and no one means that: both are "any length".
        nesting = Nesting(class_name == "Dataset", _size(payload.get("length")) or None)
        yield from _leaves(payload["feature"], (*route, nesting), unsupported)
    elif kind is None:
        unsupported[key] = class_name
    else:
        sequences = tuple(level.length for level in route if isinstance(level, Nesting))
        leaf = _leaf(key, class_name, kind, payload, sequences, node.get("description"))
        yield replace(leaf, route=route, node=node if "pythonClassName" in node else None)


def _unwrap(node: dict[str, Any]) -> tuple[str, str | None, dict[str, Any]]:
    """Return a node's class name, kind and payload, whichever form it is written in."""
    if "type" in node:
        class_name, content = node["type"].rpartition(".")[2], node["content"]
        legacy = not node.get("proto_cls")
    else:
        node = snake_case(node)
        class_name = node["python_class_name"].rpartition(".")[2]
        for kind in _KIND_OF_CLASS.values():
            if kind in node:
                return class_name, kind, snake_case(node[kind])
        content, legacy = node.get("json_feature", {}).get("json", {}), True
    if isinstance(content, str):
        content = json.loads(content)
    if legacy and class_name == "FeaturesDict":
        content = {"features": content}
    return class_name, _KIND_OF_CLASS.get(class_name), snake_case(content)


def _leaf(
    key: str, class_name: str, kind: str, payload: dict[str, Any], sequences: Shape, about: Any
) -> Leaf:
    encoding = str(payload.get("encoding") or "none").lower()
    shape = _shape(payload.get("shape"))
    dtype = payload.get("dtype")
    if kind == "text":
        dtype, shape = "string", ()
    elif kind == "class_label":
        dtype, shape = "int64", ()
    elif kind == "bounding_box":
        dtype, shape = "float32", (4,)
    elif kind in ("image", "video"):
        dtype, encoding = dtype or "uint8", "image"
        if kind == "video":
            sequences, shape = (*sequences, *shape[:1]), shape[1:]
        shape = (*shape, 1) if len(shape) == 2 else shape
        if len(shape) != 3 or dtype not in ("uint8", "uint16", "float32"):
            raise ValueError(f"{key} is an image of {dtype} and shape {shape_text(shape)}")
    elif class_name == "Scalar":
        shape, encoding = (), "none"
    if encoding not in ("none", "bytes", "zlib", "image"):
        raise ValueError(f"{key} has the unknown encoding {encoding!r}")
    leaf = Leaf(
        key=key,
        dtype=_dtype(key, dtype),
        shape=shape,
        sequences=sequences,
        encoding=encoding,
        image_format=payload.get("encoding_format") or None,
        optional=bool(payload.get("optional")),
        description=about if isinstance(about, str) and about else None,
    )
    if math.prod(size or 1 for size in shape) * leaf.dtype.itemsize > MAX_BLOCK_BYTES:
        raise ValueError(f"one value of {key} is past the limit of {MAX_BLOCK_BYTES >> 20} MiB")
    return leaf


def _dtype(key: str, name: Any) -> np.dtype[Any]:
    if name in ("string", "str", "object"):
        return TEXT
    if name not in NUMBER_TYPES:
        raise ValueError(f"{key} has the unsupported dtype {name!r}")
    return np.dtype(str(name))


def _shape(shape: Any) -> Shape:
    sizes = shape.get("dimensions", []) if isinstance(shape, dict) else shape or []
    return tuple(_size(size) for size in sizes)


def _size(size: Any) -> int | None:
    if size is None or int(size) == -1:
        return None
    if int(size) < 0:
        raise ValueError(f"{size} is not a size")
    return int(size)


def describe_features(leaves: Iterable[Leaf]) -> Node:
    return _branch([(leaf.route, leaf) for leaf in sorted(leaves, key=lambda leaf: leaf.key)])


def _branch(routes: list[tuple[Route, Leaf]]) -> Node:
    """Return the node that the rest of these routes start from."""
    (route, leaf), *_ = routes
    if not route:
        return leaf.node or _leaf_node(leaf)
    if isinstance(route[0], Nesting):
        return _sequence(route[0], _branch([(rest[1:], leaf) for rest, leaf in routes]))
    children: dict[str, list[tuple[Route, Leaf]]] = {}
    for (name, *rest), leaf in routes:
        # `a` may be a value and `a/b` another. TFDS takes the second as one name.
        while rest and isinstance(rest[0], str) and _holds_no_names(children.get(str(name))):
            name = f"{name}/{rest.pop(0)}"
        children.setdefault(str(name), []).append((tuple(rest), leaf))
    features = {name: _branch(below) for name, below in children.items()}
    return _node("features_dict.FeaturesDict", featuresDict={"features": features})


def _holds_no_names(routes: list[tuple[Route, Leaf]] | None) -> bool:
    return routes is not None and not any(isinstance(level, str) for level in routes[0][0][:1])


def _leaf_node(leaf: Leaf) -> Node:
    sizes = [str(-1 if size is None else size) for size in leaf.shape]
    described = {
        "shape": {"dimensions": sizes} if sizes else {},
        "dtype": "string" if leaf.dtype == TEXT else leaf.dtype.name,
    }
    if leaf.encoding == "image":
        image = described | {"encodingFormat": leaf.image_format or "png"}
        node = _node("image_feature.Image", image=image)
    elif leaf.dtype == TEXT and not (sizes or leaf.optional):
        node = _node("text_feature.Text", text={})
    else:
        tensor = (
            described | {"encoding": leaf.encoding} | ({"optional": True} if leaf.optional else {})
        )
        node = _node("tensor_feature.Tensor", tensor=tensor)
    if leaf.description:
        node["description"] = leaf.description
    # A video's frames are a sequence that its route does not show.
    for length in leaf.sequences[sum(isinstance(level, Nesting) for level in leaf.route) :]:
        node = _sequence(Nesting(False, length), node)
    return node


def _sequence(nesting: Nesting, feature: Node) -> Node:
    name = "dataset_feature.Dataset" if nesting.is_dataset else "sequence_feature.Sequence"
    return _node(name, sequence={"feature": feature, "length": str(nesting.length or -1)})


def _node(class_name: str, **payload: Any) -> Node:
    return {"pythonClassName": _CLASSES + class_name, **payload}
