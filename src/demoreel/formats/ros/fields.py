"""Describe the field that a chosen topic gives, going by one log's messages."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.formats.ros.decoding import spare_bytes_remark
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.images import Form, ImageInfo, describe_message, holds_images, is_video
from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.message_paths import (
    NoValueError,
    follow,
    is_plain_array,
    joint_names,
    member_names,
    number_names,
    numbers_in,
    without_unset,
)
from demoreel.formats.ros.samples import find_joints
from demoreel.formats.ros.topic_map import Choice, Clock, Reading
from demoreel.media.h264_stream import StreamFollower, as_mp4
from demoreel.media.images import ImageError
from demoreel.media.mp4 import VideoError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.notes import Note

JOINT_STATES = {
    "JointState": ("position", "velocity", "effort"),
    "JointStates": ("joints.position", "joints.velocity", "joints.effort"),
}
"""Each type of joint state has these paths."""
_USUAL_PATHS = {
    "JointState": "position",
    "JointStates": "joints.position",
    "JointTrajectory": "points[0].positions",
    "PoseStamped": "pose",
    "PoseInFrame": "pose",
    "TwistStamped": "twist",
    "WrenchStamped": "wrench",
    "TransformStamped": "transform",
}
_JOINT_QUANTITIES = ("position", "velocit", "acceleration", "effort", "displacement")
_IMAGE_ROLES = (Role.CAMERA, Role.DEPTH)
_MESSAGES_TRIED = 5
_DEPTH_LEVEL = re.compile(r"depth(_(registered|image|raw|rect)\w*)?|aligned_depth_to_\w+")


def reading_for(index: LogIndex, choice: Choice, clock: Clock) -> tuple[Reading, list[Note]]:
    """Return how to read a field, or raise `UnreadableError` if the topic cannot give it."""
    channel = index.topics[choice.topic].channel
    if not len(index.topics[choice.topic].rows):
        raise UnreadableError("it has no message")
    notes: list[Note] = []
    if holds_images(channel) and not choice.path:
        reading = _image_reading(_first_image(index, choice.topic, notes), choice, notes)
    elif choice.role in _IMAGE_ROLES:
        raise UnreadableError(f"it is not an image, so its role cannot be {choice.role}")
    else:
        reading = _value_reading(index, choice)
    if choice.joints and reading.form is not Form.JOINTS:
        raise UnreadableError("its values have no names, so `joints` cannot choose among them")
    if choice.role is Role.INSTRUCTION and reading.form is not Form.TEXT:
        raise UnreadableError("it is not text, so it cannot be the instruction")
    is_numbers = reading.form in (Form.NUMBERS, Form.JOINTS)
    if not is_numbers and (choice.block or choice.role in (Role.STATE, Role.ACTION)):
        raise UnreadableError("only numbers can be a block, the state or the action")
    allowed = {
        "latest": True,
        "nearest": not choice.block,
        "linear": is_numbers and not choice.block and reading.field.dtype.kind == "f",
    }
    if choice.align and not allowed[choice.align]:
        raise UnreadableError(f'it cannot take align = "{choice.align}"; "latest" suits any field')
    align = choice.align or (clock.align if allowed[clock.align] else "latest")
    usual_age = math.inf if reading.form is Form.TEXT else clock.max_age
    max_age = usual_age if choice.max_age is None else choice.max_age
    described = f"{choice.topic} ({channel.type}) {reading.path}".rstrip()
    field = replace(reading.field, description=described, unit=choice.unit or reading.field.unit)
    return replace(reading, field=field, align=align, max_age=max_age), notes


def _first_image(index: LogIndex, topic: str, notes: list[Note]) -> ImageInfo:
    """Describe the first image that can be read, since cameras often begin with empty frames."""
    tried = min(len(index.topics[topic].rows), _MESSAGES_TRIED)
    for position in range(tried):
        try:
            message = index.message(topic, position)
            if remark := spare_bytes_remark(message):
                notes.append(Note("warning", f"{topic}: {remark}"))
            return _describe_video(index, topic) if is_video(message) else describe_message(message)
        except (UnreadableError, ImageError) as error:
            problem = error
    raise UnreadableError(problem)


def _image_reading(image: ImageInfo, choice: Choice, notes: list[Note]) -> Reading:
    height, width, channels = image.shape
    encoding, name = image.encoding, choice.name
    is_colour = image.dtype == np.uint8 and (channels != 2 or image.form is Form.FILES)
    says_depth = image.depth_unit or "depth" in f"{choice.topic} {encoding}".lower()
    is_depth = channels == 1 and not is_colour and (says_depth or not encoding.startswith("mono"))
    role = choice.role or (Role.CAMERA if is_colour else Role.DEPTH if is_depth else Role.OTHER)
    if is_colour and choice.role is not Role.CAMERA and _is_flattened_depth(choice.topic, encoding):
        if choice.role is Role.DEPTH:
            raise UnreadableError(f"it is depth in 8-bit images ({encoding}), with no distances")
        role = choice.role or Role.OTHER
        text = f"{choice.topic} is depth in 8-bit images ({encoding.strip()}), which have lost the"
        advice = "It is kept, but not as a camera or as depth. Record compressedDepth to keep them"
        notes.append(Note("warning", f"{text} distances. {advice}"))
    if (role is Role.CAMERA and not is_colour) or (role is Role.DEPTH and channels != 1):
        raise UnreadableError(f"its pixels are {encoding}, so its role cannot be {role}")
    unit = image.depth_unit if role is Role.DEPTH else None
    if role is Role.DEPTH and not (unit or choice.unit):
        unit = {"uint16": "mm", "float32": "m", "float64": "m"}.get(image.dtype.name)
        if unit:
            text = f"{name} is in {unit}, as is usual for {image.dtype} depth in ROS"
            notes.append(Note("assumption", f"{text} (override: unit in the topic map)"))
    # image_transport hands OpenCV these as they are, and OpenCV takes them for BGR.
    swapped = role is Role.CAMERA and encoding.endswith(("compressed rgb8", "compressed rgba8"))
    if swapped or encoding in ("8uc3", "8uc4"):
        remedy = "--bgr none" if swapped else f"--bgr {name}"
        text = f"{name} ({encoding}) is stored as BGR, as OpenCV has it (override: {remedy})"
        notes.append(Note("assumption", text, "bgr"))
    has_alpha = image.has_alpha and role is Role.CAMERA
    if channels in (2, 4) and role is Role.CAMERA and not has_alpha:
        notes.append(Note("note", f"{name} is read as RGB, since its alpha channel is constant"))
    field = Field(
        name,
        image.dtype,
        (height, width, 3 if role is Role.CAMERA else channels),
        role,
        unit=unit,
        encoded=image.form is Form.FILES,
        video=image.form is Form.VIDEO,
    )
    reading = Reading(field, choice.topic, image.form, swapped=swapped)
    return replace(reading, alpha="apart") if has_alpha else reading


def _is_flattened_depth(topic: str, encoding: str) -> bool:
    """Say whether 8-bit images were made from depth, going by the encoding or else the topic."""
    levels = topic.lower().split("/")
    is_depth_topic = any(map(_DEPTH_LEVEL.fullmatch, levels)) and not {"color", "rgb"} & {*levels}
    return encoding.startswith(("16uc1", "16sc1", "32fc1", "64fc1")) or is_depth_topic


def _value_reading(index: LogIndex, choice: Choice) -> Reading:
    kind = index.topics[choice.topic].channel.short_type
    path = _usual_path(kind, index.message(choice.topic, 0)) if choice.path is None else choice.path
    paths = JOINT_STATES[kind] if path in JOINT_STATES.get(kind, ()) else None
    if paths and find_joints(index, choice.topic, paths)[path] == []:
        raise UnreadableError(f"no message has numbers or text at {path}")
    message, value = _first_value(index, choice.topic, path)
    role = choice.role or (Role.STATE if kind in JOINT_STATES else Role.OTHER)
    if isinstance(value, str):
        return Reading(Field(choice.name, TEXT, (), role), choice.topic, Form.TEXT, path)
    numbers = numbers_in(value)
    frame = getattr(getattr(message, "header", message), "frame_id", None)
    frame = frame if frame and isinstance(frame, str) else None
    field = Field(choice.name, np.dtype(np.float64), (len(numbers),), role, frame=frame)
    per_joint = path.rpartition(".")[2].startswith(_JOINT_QUANTITIES) and not path.endswith("]")
    if (per_joint or choice.joints) and is_plain_array(value) and joint_names(message):
        seen = find_joints(index, choice.topic, paths or (path,))[path]
        return _joint_reading(seen, choice, Reading(field, choice.topic, Form.JOINTS, path))
    if isinstance(value, np.ndarray):
        field = replace(field, dtype=value.dtype.newbyteorder("="))
    elif not any(isinstance(number, float | np.floating) for number in numbers):
        is_flags = all(isinstance(number, bool | np.bool_) for number in numbers)
        field = replace(field, dtype=np.dtype(bool if is_flags else np.int64))
    if isinstance(value, int | float | np.generic):
        field = replace(field, shape=())
    elif not is_plain_array(value):
        field = replace(field, dimension_names=tuple(number_names(value)))
    return Reading(field, choice.topic, Form.NUMBERS, path)


def _usual_path(kind: str, message: Any) -> str:
    members = [name for name in member_names(message) if name != "layout"]
    path = _USUAL_PATHS.get(kind, "data" if members == ["data"] else "")
    return path if path.partition(".")[0].partition("[")[0] in members else ""


def _first_value(index: LogIndex, topic: str, path: str) -> tuple[Any, Any]:
    for position in range(len(index.topics[topic].rows)):
        message = index.message(topic, position)
        with suppress(NoValueError):
            value = without_unset(follow(message, path))
            if isinstance(value, str) or numbers_in(value):
                return message, value
    raise UnreadableError(f"no message has numbers or text{' at ' if path else ''}{path}")


def _joint_reading(seen: list[str] | None, choice: Choice, reading: Reading) -> Reading:
    if not seen:
        raise UnreadableError("its first message does not have one distinct name for each value")
    joints = choice.joints or tuple(seen)
    if unknown := [name for name in joints if name not in seen]:
        raise UnreadableError(f"it has no joint {unknown[0]}, only {', '.join(seen)}")
    field = replace(reading.field, shape=(len(joints),), dimension_names=joints)
    return replace(reading, field=field, joints=joints, every_joint=not choice.joints)


def _describe_video(index: LogIndex, topic: str) -> ImageInfo:
    follower = StreamFollower()
    try:
        for position in range(len(index.topics[topic].rows)):
            data = bytes(index.message(topic, position).data)
            if follower.follow(data).decodable:
                stream, _ = as_mp4(follower.header + data)
                shape = stream.height, stream.width, 3
                return ImageInfo(Form.VIDEO, "h264", shape, np.dtype(np.uint8))
    except VideoError as error:
        raise UnreadableError(error) from error
    raise UnreadableError("the video has no keyframe")
