"""Leaves as features.json, in the proto form and with only the keys that TFDS 4.9.2 knows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from demoreel.formats.rlds.features import Leaf, Nesting, Route
from demoreel.model.field import TEXT

_CLASSES = "tensorflow_datasets.core.features."

Node = dict[str, Any]


def describe_features(leaves: Iterable[Leaf]) -> Node:
    return _branch([(leaf.route, leaf) for leaf in sorted(leaves, key=lambda leaf: leaf.key)])


def _branch(routes: list[tuple[Route, Leaf]]) -> Node:
    """The node that the rest of these routes start from."""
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
