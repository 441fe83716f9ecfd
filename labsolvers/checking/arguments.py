"""Decode, compare and perturb the JSON-encoded arguments of a case.

Numbers, strings and lists encode themselves. Any other value is {kind: payload}:

    array, tuple, dict   its entries
    named                [name, source]: a class or function of `source`, or of labsolvers if empty
    made                 [class, constructor keywords]
    restored             [class, instance attributes]
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from . import stubs


def decode_argument(data: Any) -> Any:
    """Return the value that `data` encodes. It shares no memory with any other decoded value."""
    match data:
        case list():
            return [decode_argument(item) for item in data]
        case {"array": entries}:
            return np.array(entries)
        case {"tuple": items}:
            return tuple(decode_argument(items))
        case {"dict": items}:
            return _decode_values(items)
        case {"named": [name, source]}:
            return _execute_definitions(source)[name] if source else resolve_kit_name(name)
        case {"made": [encoded_class, keywords]}:
            return decode_argument(encoded_class)(**_decode_values(keywords))
        case {"restored": [encoded_class, attributes]}:
            instance = object.__new__(decode_argument(encoded_class))
            vars(instance).update(_decode_values(attributes))
            return instance
    return data


def _decode_values(items: dict[str, Any]) -> dict[str, Any]:
    return {name: decode_argument(item) for name, item in items.items()}


def resolve_kit_name(name: str) -> Any:
    """Return the export of labsolvers or the stub called `name`, or None.

    Cases store no module path, so they stay valid when a module moves.
    """
    return getattr(import_module("..", __package__), name, None) or getattr(stubs, name, None)


@cache
def _execute_definitions(source: str) -> dict[str, Any]:
    namespace = {"__name__": __name__}
    exec(source, namespace)
    return namespace


def is_unmodified(argument: Any, data: Any) -> bool:
    """Return whether `argument` still equals the value that `data` encodes."""
    match data:
        case {"array": entries}:
            return np.array_equal(argument, entries)
        case {"tuple": items} | (list() as items):
            has_same_structure = isinstance(argument, list | tuple) and len(argument) == len(items)
            return has_same_structure and all(map(is_unmodified, argument, items))
        case {"dict": items}:
            has_same_structure = isinstance(argument, dict) and argument.keys() == items.keys()
            return has_same_structure and all(
                is_unmodified(argument[key], items[key]) for key in items
            )
        case {"made": [_, attributes]} | {"restored": [_, attributes]}:
            # Skip scalars and None: an object may count its calls or fill a cache.
            encoded = {name: value for name, value in attributes.items() if isinstance(value, dict)}
            return all(
                is_unmodified(getattr(argument, name, None), encoded[name]) for name in encoded
            )
        case {"named": _}:
            return True
    return isinstance(argument, type(data)) and argument == data


def perturb_argument(data: Any) -> Any:
    """Return `data` with its numbers changed. Indices stay in range, and counts stay positive."""
    match data:
        case dict():
            return {key: perturb_argument(value) for key, value in data.items()}
        case list():
            return [perturb_argument(item) for item in data]
        case bool():
            return data
        case int():
            return (data + 1) // 2
        case float():
            return data / 2 + 0.01
    return data
