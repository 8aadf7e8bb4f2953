"""Lending a tensor other values for a while, and giving it back whole, as `gradcheck` does."""

from ..graph import Array, Node
from ..tensor import Tensor
from .ledger import Ledger

# Its value and node, its gradient, and its ties to `.data` and to views.
_FIELDS = (*Ledger.__slots__, "_link", "_node", "_value")
Fields = dict[str, object]


def fields_of(tensor: Tensor) -> Fields:
    tensor._current()
    return {field: getattr(tensor, field, None) for field in _FIELDS}


def give_back(tensor: Tensor, fields: Fields) -> None:
    for field, value in fields.items():
        setattr(tensor, field, value)


def start_afresh(tensor: Tensor, value: Array, node: Node | None) -> None:
    give_back(tensor, dict.fromkeys(_FIELDS) | {"_value": value, "_node": node})
