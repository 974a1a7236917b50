"""Convert among the forms in which robot data stores a rotation.

| Form | Values |
|---|---|
| `quat_xyzw`, `quat_wxyz` | A quaternion, with its scalar last or first |
| `rotvec` | The axis times the angle |
| `matrix` | The nine entries, row by row |
| `6d_rows` | The first two rows, as in GR00T and UMI |
| `6d_columns` | The first column and then the second |
| `6d_interleaved` | The first two columns, row by row, as in X-VLA |
| `euler_xyz` and so on | Angles about fixed axes. `euler_xyz` is roll, pitch and yaw |
| `euler_XYZ` and so on | Angles about the moving axes |

Euler orders are spelt as in SciPy, and angles are radians. Every function takes any number of
leading axes and computes in float64. Values that are no rotation, such as a quaternion of zeros,
give NaN.
"""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from demoreel.model.errors import UsageError

Floats = NDArray[np.floating[Any]]

_EULER_ORDERS = [a + b + c for a, b, c in product("xyz", repeat=3) if a != b != c]
_ENTRIES = [f"r{row}{column}" for row in "123" for column in "123"]
_DIMENSION_NAMES = {
    "quat_xyzw": ["qx", "qy", "qz", "qw"],
    "quat_wxyz": ["qw", "qx", "qy", "qz"],
    "rotvec": ["rx", "ry", "rz"],
    "matrix": _ENTRIES,
    "6d_rows": _ENTRIES[:6],
    "6d_columns": ["r11", "r21", "r31", "r12", "r22", "r32"],
    "6d_interleaved": ["r11", "r12", "r21", "r22", "r31", "r32"],
    **{
        f"euler_{order}": [f"angle{n}_{axis.lower()}" for n, axis in enumerate(order, 1)]
        for order in [*_EULER_ORDERS, *map(str.upper, _EULER_ORDERS)]
    },
    "euler_xyz": ["roll", "pitch", "yaw"],
    "euler_ZYX": ["yaw", "pitch", "roll"],
}
ROTATION_FORMS = {form: len(names) for form, names in _DIMENSION_NAMES.items()}

# Only this close to gimbal lock is the last angle set to zero, so doing so costs no precision.
_GIMBAL_LOCK = 1e-12
_TINY = 1e-100


def rotation_size(form: str) -> int:
    """Return how many numbers a rotation has in `form`, or raise `UsageError` if it is unknown."""
    if form not in ROTATION_FORMS:
        others = ", ".join(name for name in ROTATION_FORMS if not name.startswith("euler"))
        raise UsageError(
            f"{form!r} is not a rotation form. Use one of {others}, or an Euler order such as "
            "euler_xyz (fixed axes: roll, pitch, yaw) or euler_ZYZ (moving axes)."
        )
    return ROTATION_FORMS[form]


def dimension_names(form: str) -> list[str]:
    """Return a name for each number of `form`, such as `roll`, `pitch` and `yaw`."""
    rotation_size(form)
    return list(_DIMENSION_NAMES[form])


def to_matrix(values: ArrayLike, form: str) -> Floats:
    """Return the 3 x 3 matrices of rotations that are stored in `form`.

    Quaternions are normalised, and the matrix and 6D forms are made orthonormal, so a model's
    inexact output also gives a rotation.
    """
    array = np.asarray(values, np.float64)
    if array.shape[-1:] != (rotation_size(form),):
        raise UsageError(
            f"A rotation in the form {form} has {rotation_size(form)} numbers, and these values "
            f"have the shape {array.shape}. Check the form."
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        if form in ("matrix", "6d_rows"):
            return _orthonormal_rows(array[..., :3], array[..., 3:6])
        if form == "6d_columns":
            return _orthonormal_rows(array[..., :3], array[..., 3:]).swapaxes(-1, -2)
        if form == "6d_interleaved":
            return _orthonormal_rows(array[..., 0::2], array[..., 1::2]).swapaxes(-1, -2)
        return _quaternion_to_matrix(to_quaternion(array, form))


def from_matrix(matrices: ArrayLike, form: str) -> Floats:
    """Return 3 x 3 rotation matrices in `form`.

    A quaternion's scalar is not negative, a rotation vector is at most π long, and Euler angles
    lie between -π and π. At gimbal lock the last Euler angle is zero.
    """
    array = np.asarray(matrices, np.float64)
    shape = (*array.shape[:-2], rotation_size(form))
    if form == "matrix":
        return array.reshape(shape)
    if form == "6d_rows":
        return array[..., :2, :].reshape(shape)
    if form == "6d_columns":
        return array.swapaxes(-1, -2)[..., :2, :].reshape(shape)
    if form == "6d_interleaved":
        return array[..., :2].reshape(shape)
    return from_quaternion(_matrix_to_quaternion(array), form)


def to_quaternion(values: Floats, form: str) -> Floats:
    """Return rotations as unit quaternions, x y z w, which are quicker to compose than matrices."""
    if form == "rotvec":
        return _rotvec_to_quaternion(values)
    if form.startswith("euler"):
        return _euler_to_quaternion(values, form[-3:])
    if form.startswith("quat"):
        with np.errstate(invalid="ignore"):
            return _unit(values if form == "quat_xyzw" else values[..., [1, 2, 3, 0]])
    return _matrix_to_quaternion(to_matrix(values, form))


def from_quaternion(quaternions: Floats, form: str) -> Floats:
    """Return unit quaternions, x y z w, in `form`. A quaternion form keeps their sign."""
    if form == "rotvec":
        return _quaternion_to_rotvec(quaternions)
    if form.startswith("euler"):
        return _quaternion_to_euler(quaternions, form[-3:])
    if form.startswith("quat"):
        return quaternions if form == "quat_xyzw" else quaternions[..., [3, 0, 1, 2]]
    return from_matrix(_quaternion_to_matrix(quaternions), form)


def left_product(quaternions: Floats) -> Floats:
    """Return for each quaternion p the matrix M for which `q @ M` is the product p q.

    Its transpose multiplies by the inverse of p.
    """
    return np.reshape(quaternions @ _LEFT_PRODUCTS.reshape(4, 16), (*quaternions.shape, 4))


def continuous_sign(quaternions: ArrayLike, axis: int = 0) -> Floats:
    """Negate quaternions where needed so that their sign never flips from one step to the next.

    `axis` is the time axis. The first step keeps its sign.
    """
    steps = np.moveaxis(np.array(quaternions, np.float64), axis, 0)
    flips = np.sum(steps[1:] * steps[:-1], axis=-1) < 0
    steps[1:][np.cumsum(flips, axis=0) % 2 == 1] *= -1
    return np.moveaxis(steps, 0, axis)


def wrap_angle(angles: ArrayLike) -> Floats:
    """Return angles moved by whole turns to lie between -π and π."""
    array = np.asarray(angles, np.float64)
    return np.asarray(array - 2 * np.pi * np.round(array / (2 * np.pi)))


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", vectors, vectors)))[..., None]


def _unit(vectors: Floats) -> Floats:
    return vectors / _lengths(vectors)


def _orthonormal_rows(first: Floats, second: Floats) -> Floats:
    first = _unit(first)
    second = _unit(second - np.sum(first * second, axis=-1, keepdims=True) * first)
    return np.stack([first, second, np.cross(first, second)], axis=-2)


def _euler_to_quaternion(angles: Floats, order: str) -> Floats:
    if order.isupper():
        angles, order = angles[..., ::-1], order[::-1].lower()
    sines, cosines = np.sin(angles / 2), np.cos(angles / 2)
    total = np.array([0.0, 0.0, 0.0, 1.0])
    for index, letter in enumerate(order):
        across = total @ _LEFT_PRODUCTS["xyz".index(letter)]
        total = cosines[..., index, None] * total + sines[..., index, None] * across
    return total


def _quaternion_to_matrix(quaternions: Floats) -> Floats:
    unit = _unit(quaternions).reshape(-1, 4)
    products = (unit[:, :, None] * unit[:, None, :]).reshape(-1, 16)
    return np.reshape(products @ _PRODUCTS.T, (*quaternions.shape[:-1], 3, 3))


def _products_of_quaternion() -> Floats:
    """Return the linear map from a rotation's nine entries to 4 q qᵀ less the identity."""
    weights = np.zeros((3, 3, 4, 4))
    for axis in range(3):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        weights[axis, axis] = np.diag([1 if other in (axis, 3) else -1 for other in range(4)])
        for row, column, sign in ((second, first, 1), (first, second, -1)):
            weights[row, column, first, second] = weights[row, column, second, first] = 1
            weights[row, column, axis, 3] = weights[row, column, 3, axis] = sign
    return weights.reshape(9, 16)


_PRODUCTS = _products_of_quaternion()
# For e = i, j, k and 1, the matrix that turns the row q into the product e q.
_LEFT_PRODUCTS = np.array(
    [
        [[0, 0, 0, -1], [0, 0, 1, 0], [0, -1, 0, 0], [1, 0, 0, 0]],
        [[0, 0, -1, 0], [0, 0, 0, -1], [1, 0, 0, 0], [0, 1, 0, 0]],
        [[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]],
        np.eye(4),
    ]
)


def _matrix_to_quaternion(matrices: Floats) -> Floats:
    # Every row of 4 q qᵀ is a multiple of q. The largest loses the least precision.
    products = (matrices.reshape(-1, 9) @ _PRODUCTS).reshape(-1, 4, 4) + np.eye(4)
    largest = np.argmax(products.diagonal(axis1=1, axis2=2), axis=1)
    quaternions = _unit(products[np.arange(len(products)), largest])
    quaternions *= np.where(quaternions[:, 3:] < 0, -1, 1)
    return quaternions.reshape(*matrices.shape[:-2], 4)


def _rotvec_to_quaternion(vectors: Floats) -> Floats:
    angle = np.maximum(_lengths(vectors), _TINY)
    half = angle / 2
    return np.concatenate([vectors * (np.sin(half) / angle), np.cos(half)], axis=-1)


def _quaternion_to_rotvec(quaternions: Floats) -> Floats:
    vectors, cosine = quaternions[..., :3], quaternions[..., 3:]
    sine = np.maximum(_lengths(vectors), _TINY)
    angle = np.copysign(2 * np.arctan2(sine, np.abs(cosine)), cosine)
    return np.asarray(vectors * (angle / sine))


def _quaternion_to_euler(quaternions: Floats, order: str) -> Floats:
    """Apply the method of Bernardes and Viollet (2022), which stays exact near gimbal lock."""
    moving = order.isupper()
    i, j, last = ("xyz".index(letter) for letter in (order[::-1].lower() if moving else order))
    k = 3 - i - j
    parity = 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = (quaternions[..., index] for index in (3, i, j, k))
    d = d * parity
    if last != i:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    half_sum, half_difference = np.arctan2(b, a), np.arctan2(d, c)
    sign = 1 if moving else -1
    half_difference = np.where(middle < _GIMBAL_LOCK, sign * half_sum, half_difference)
    half_sum = np.where(middle > np.pi - _GIMBAL_LOCK, sign * half_difference, half_sum)
    first, third = half_sum - half_difference, half_sum + half_difference
    if last != i:
        middle, third = middle - np.pi / 2, third * parity
    angles = [third, middle, first] if moving else [first, middle, third]
    return wrap_angle(np.stack(angles, axis=-1))
