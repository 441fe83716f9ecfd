"""Convert dataclasses to and from JSON-compatible data, with their annotations as the schema."""

import reprlib
from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import GetPydanticSchema, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from .._types import Vector

_get_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def serialize(record: Any) -> Any:
    """Return the dataclass `record` as dicts, lists, strings and numbers."""
    return _get_adapter(type(record)).dump_python(record, by_alias=True)


def deserialize[T](record_type: type[T], data: Any) -> T:
    """Return `data` as a `record_type`. Raise ValueError if it does not match the annotations."""
    return _get_adapter(record_type).validate_python(data)


def _make_schema(parse: Any, dump: Any) -> CoreSchema:
    serializer = core_schema.plain_serializer_function_ser_schema(dump)
    return core_schema.no_info_plain_validator_function(parse, serialization=serializer)


class MessageEnum(Enum):
    """An enum whose values are messages for students. A member is stored as its `label`."""

    @property
    def label(self) -> str:
        return self.name.lower()

    @classmethod
    def _parse_label(cls, label: Any) -> "MessageEnum":
        if not (isinstance(label, str) and label.upper() in cls.__members__):
            raise ValueError(f"expected the label of a {cls.__name__}, got {label!r}")
        return cls[label.upper()]

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return _make_schema(cls._parse_label, lambda member: member.label)


def _parse_finite_array(data: Any) -> Vector:
    array = np.array(data)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"expected an array of finite numbers, got {reprlib.repr(data)}")
    return array.astype(float, copy=False)


def _dump_array(array: Vector) -> Any:
    return np.asarray(array).tolist()


# The schema never inspects `Vector`, whose definition changes between NumPy releases.
FiniteArray: TypeAlias = Annotated[
    Vector, GetPydanticSchema(lambda *_: _make_schema(_parse_finite_array, _dump_array))
]
