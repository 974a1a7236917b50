"""Read the links and joints of a robot from a URDF file. Meshes and inertias are ignored."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from demoreel.model.errors import UsageError
from demoreel.model.wording import byte_size, some_of

MAX_URDF_BYTES = 16_000_000
JOINT_KINDS = ("revolute", "continuous", "prismatic", "fixed", "floating", "planar")

_EXPAND_XACRO = "Expand it first, with: xacro FILE > robot.urdf"


@dataclass(frozen=True)
class Mimic:
    """A joint that mimics `joint` has the value `multiplier * value of joint + offset`."""

    joint: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Joint:
    """A joint places its child link in its parent link. Units are metres and radians."""

    name: str
    kind: str
    parent: str
    child: str
    xyz: tuple[float, ...] = (0.0, 0.0, 0.0)
    rpy: tuple[float, ...] = (0.0, 0.0, 0.0)
    axis: tuple[float, ...] = (1.0, 0.0, 0.0)
    limits: tuple[float, ...] | None = None
    mimic: Mimic | None = None


@dataclass(frozen=True)
class Robot:
    """A robot is a tree of links below `root`. `joints` are by name, in the file's order."""

    name: str
    root: str
    links: tuple[str, ...]
    joints: Mapping[str, Joint]

    @property
    def limits(self) -> dict[str, tuple[float, ...]]:
        """Return the lower and upper limit of each joint that has them."""
        return {name: joint.limits for name, joint in self.joints.items() if joint.limits}


def read_urdf(path: str | os.PathLike[str]) -> Robot:
    """Return the robot that a URDF file describes. No other file is opened.

    Raises:
        UsageError: The file cannot be read or is not a valid URDF. The message gives the line.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_URDF_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    if len(data) > MAX_URDF_BYTES:
        raise UsageError(
            f"{path} is over the limit of {byte_size(MAX_URDF_BYTES)} for a URDF. Check the path."
        )
    return _robot(_parse(data, str(path)))


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    place: str
    children: list[_Element] = field(default_factory=list)

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.place}: {message}")

    def all(self, tag: str) -> list[_Element]:
        return [child for child in self.children if child.tag == tag]

    def first(self, tag: str) -> _Element:
        """Return the first child of this tag, or an empty one, whose attributes take defaults."""
        return next(iter(self.all(tag)), _Element(tag, {}, self.place))

    def text(self, name: str) -> str:
        value = self.attributes.get(name, "").strip()
        if not value:
            raise self.error(f'<{self.tag} {name}="..."> is missing. Add it.')
        if "${" in value or "$(" in value:
            raise self.error(f"{value!r} is a xacro expression. {_EXPAND_XACRO}")
        return value

    def numbers(self, name: str, default: tuple[float, ...]) -> tuple[float, ...]:
        if name not in self.attributes:
            return default
        text = self.text(name)
        try:
            values = tuple(float(word) for word in text.split())
        except ValueError:
            values = ()
        if len(values) != len(default) or not all(map(math.isfinite, values)):
            wanted = "three numbers with spaces between them" if len(default) > 1 else "a number"
            raise self.error(f"<{self.tag}> has {name}={text[:80]!r}. Write {wanted}.")
        return values


def _parse(data: bytes, path: str) -> _Element:
    # ROS accepts blank lines before the XML declaration, and expat does not.
    content = data.lstrip()
    blank_lines = data[: len(data) - len(content)].count(b"\n")
    parser = expat.ParserCreate()
    document = _Element("", {}, path)
    open_elements = [document]

    def place() -> str:
        return f"{path}, line {parser.CurrentLineNumber + blank_lines}"

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag, attributes, place())
        if tag.startswith("xacro:"):
            raise element.error(f"<{tag}> belongs to a xacro file. {_EXPAND_XACRO}")
        if len(open_elements) <= 3:
            open_elements[-1].children.append(element)
        open_elements.append(element)

    def doctype(name: str, system: str | None, public: str | None, declarations: bool) -> None:
        # Entities can name other files, or expand without bound.
        if system or public or declarations:
            raise UsageError(f"{place()}: a URDF may not have a <!DOCTYPE>. Remove it.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.StartDoctypeDeclHandler = doctype
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise UsageError(
            f"{path}, line {error.lineno + blank_lines}: this is not valid XML "
            f"({expat.ErrorString(error.code)}). Correct it, and save the file as UTF-8."
        ) from error
    except (ValueError, LookupError) as error:
        raise UsageError(
            f"{place()}: the declared encoding cannot be read. Save and declare it as UTF-8."
        ) from error
    return document.children[0]


def _robot(element: _Element) -> Robot:
    if element.tag != "robot":
        raise element.error(
            f"the file starts with <{element.tag}>, and a URDF starts with <robot>. "
            "Give the robot's URDF file."
        )
    links, described = _by_name(element, "link"), _by_name(element, "joint")
    if not links:
        raise element.error("the robot has no <link>. Give the robot's full URDF file.")
    joints = {name: _joint(joint, links) for name, joint in described.items()}
    parents: dict[str, str] = {}
    for name, joint in joints.items():
        if joint.child in parents:
            raise described[name].error(
                f"the link {joint.child!r} is the child of two joints. Remove one of them."
            )
        parents[joint.child] = joint.parent
        if joint.mimic and joint.mimic.joint not in joints:
            raise described[name].error(
                f"{name!r} mimics {joint.mimic.joint!r}, which is not a joint. Correct the name."
            )
    if looped := _find_loop(parents):
        raise links[looped].error(f"the link {looped!r} is its own ancestor. Remove a joint.")
    leaders = {name: joint.mimic.joint for name, joint in joints.items() if joint.mimic}
    if looped := _find_loop(leaders):
        raise described[looped].error(f"{looped!r} ends up mimicking itself. Remove a <mimic>.")
    roots = [name for name in links if name not in parents]
    if len(roots) > 1:
        raise links[roots[1]].error(
            f"no joint connects the links {some_of(roots)}. Join them with a fixed joint."
        )
    return Robot(element.attributes.get("name", ""), roots[0], tuple(links), joints)


def _by_name(robot: _Element, tag: str) -> dict[str, _Element]:
    found: dict[str, _Element] = {}
    for element in robot.all(tag):
        name = element.text("name")
        if name in found:
            raise element.error(f"a second {tag} is named {name!r}. Rename one.")
        found[name] = element
    return found


def _joint(element: _Element, links: Mapping[str, _Element]) -> Joint:
    kind = element.text("type")
    if kind not in JOINT_KINDS:
        raise element.error(f"{kind!r} is not a type of joint. Use {', '.join(JOINT_KINDS)}.")
    for end in (element.first("parent"), element.first("child")):
        if end.text("link") not in links:
            raise end.error(f"there is no link named {end.text('link')!r}. Correct the name.")
    moves = kind in ("revolute", "continuous", "prismatic")
    return Joint(
        element.text("name"),
        kind,
        element.first("parent").text("link"),
        element.first("child").text("link"),
        element.first("origin").numbers("xyz", Joint.xyz),
        element.first("origin").numbers("rpy", Joint.rpy),
        _axis(element.first("axis")) if moves else Joint.axis,
        _limits(element.first("limit")) if kind in ("revolute", "prismatic") else None,
        _mimic(element.first("mimic")) if moves and element.all("mimic") else None,
    )


def _axis(element: _Element) -> tuple[float, ...]:
    axis = element.numbers("xyz", Joint.axis)
    length = math.hypot(*axis)
    if length == 0:
        raise element.error('the axis has no direction. Give one, such as xyz="0 0 1".')
    return tuple(value / length for value in axis)


def _limits(element: _Element) -> tuple[float, ...] | None:
    (lower,), (upper,) = element.numbers("lower", (0.0,)), element.numbers("upper", (0.0,))
    if lower > upper:
        raise element.error(f"the lower limit, {lower}, is above the upper, {upper}. Swap them.")
    # CAD exporters write two zeros where nobody has entered the limits.
    return None if lower == upper == 0 else (lower, upper)


def _mimic(element: _Element) -> Mimic:
    multiplier, offset = element.numbers("multiplier", (1.0,)), element.numbers("offset", (0.0,))
    return Mimic(element.text("joint"), *multiplier, *offset)


def _find_loop(following: Mapping[str, str]) -> str | None:
    """Return a name that leads back to itself, or None."""
    reached_from: dict[str, str] = {}
    for start in following:
        name = start
        while name in following and name not in reached_from:
            reached_from[name] = start
            name = following[name]
        if reached_from.get(name) == start:
            return name
    return None
