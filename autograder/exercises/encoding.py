"""Encodes the arguments of a case as JSON data, which `decode_argument` reverses."""

import inspect
from dataclasses import fields, is_dataclass
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from autograder.exercises.source_extraction import extract_source
from labsolvers.checking.arguments import resolve_kit_name


def encode_argument(value: Any) -> Any:
    """Return `value` as JSON data, or raise `TypeError` if students could not reconstruct it."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, Real | str):
        return value
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if type(value) is list:
        return [encode_argument(item) for item in value]
    if type(value) is tuple:
        return {"tuple": encode_argument(list(value))}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": _encode_values(value)}
    if hasattr(value, "__qualname__"):  # a class or a function, including a compiled one
        return _encode_definition(value)
    encoded_class = _encode_definition(type(value))
    if (keywords := _get_constructor_keywords(value)) is not None:
        return {"made": [encoded_class, _encode_values(keywords)]}
    return {"restored": [encoded_class, _encode_values(vars(value))]}


def _encode_values(items: dict[str, Any]) -> dict[str, Any]:
    return {name: encode_argument(item) for name, item in items.items()}


def _encode_definition(definition: type | FunctionType) -> dict[str, list[str]]:
    """Return the name of a class or function, with its source unless `labsolvers` defines it."""
    name = definition.__name__
    source = "" if resolve_kit_name(name) is definition else extract_source(definition)
    return {"named": [name, source]}


def _get_constructor_keywords(value: Any) -> dict[str, Any] | None:
    """Return the keywords that reconstruct a dataclass or named tuple, or None for other objects.

    Calling the constructor when decoding repeats its validation.
    """
    if hasattr(value, "_asdict"):
        return value._asdict()
    if not is_dataclass(value):
        return None
    parameters = inspect.signature(type(value)).parameters
    field_names = [field.name for field in fields(value) if field.init]
    optional_names = {
        name
        for name, parameter in parameters.items()
        if parameter.default is not parameter.empty and name in value.__dataclass_fields__
    }
    # Any other parameter is a required InitVar or belongs to a custom __init__: its value is lost.
    if parameters.keys() != {*field_names, *optional_names}:
        return None
    return {name: getattr(value, name) for name in field_names}
