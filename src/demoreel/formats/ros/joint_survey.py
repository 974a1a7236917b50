"""Which joints a topic ever mentions. That takes all its messages, so it is remembered."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.pictures import Form
from demoreel.formats.ros.plan import Reading
from demoreel.formats.ros.samples import Joints, collect
from demoreel.formats.ros.unpacked import readable
from demoreel.model.field import Field
from demoreel.storage.index_cache import recall, remember
from demoreel.storage.recent import Recent

Survey = dict[str, list[str] | None]
"""The sorted joints by path. None where the first values have no names to go with them."""

_SURVEYS: Recent[Survey] = Recent(64, lambda survey: 1)


def survey_joints(index: LogIndex, topic: str, paths: Sequence[str]) -> Survey:
    files = [readable(file) for file in index.store.files]
    identity = ascii(([(str(file.path), file.stamp) for file in files], topic, paths))
    kind = f"ros-joints-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def survey() -> Survey:
        if isinstance(known := recall(files[0], kind), dict):
            return known
        field = Field(topic, np.dtype(float), ())
        collectors = collect(index, [Reading(field, topic, Form.JOINTS, path) for path in paths])
        found = {
            joints.reading.path: None if joints.problem and not joints.names else list(joints.names)
            for joints in collectors
            if isinstance(joints, Joints)
        }
        remember(files[0], kind, found)
        return found

    return _SURVEYS.get_or_make(kind, survey)
