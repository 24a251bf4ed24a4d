"""Parses a list or an object that was printed into a cell. Nothing in the cell is executed."""

import ast
import json
import re
import warnings
from typing import Any

from harness.data.formats.file_io import DecimalText

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy's `str` separates elements with spaces, and Python would concatenate such strings.
_ELEMENT = re.compile(rf"""({_STRING}|\d++)(\s++(?=['"\d-]))?""", re.DOTALL)
_NULL_NAMES = "nan", "null"
# The `repr` of a NumPy array or scalar is a call whose first argument is the value.
_NUMPY_CONSTRUCTOR = re.compile(r"((np|numpy)\.)?array|np\.(str_|u?int\d+|float\d+)")


def _convert_node(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.Name(id=name) if name in _NULL_NAMES:
            return None
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            return [_convert_node(element) for element in elements]
        case ast.Dict(keys=keys, values=values):
            return {
                str(_convert_node(key)): _convert_node(value)
                for key, value in zip(keys, values, strict=True)
            }
        case ast.Call(func=function, args=[argument]):
            if _NUMPY_CONSTRUCTOR.fullmatch(ast.unparse(function)):
                return _convert_node(argument)
    raise ValueError("not a literal")


def parse_literal(text: str) -> Any:
    """Returns the value of `text`: JSON, or what Python or NumPy prints for lists and dicts.

    Raises `ValueError` for any other text.
    """
    try:
        return json.loads(text, parse_float=DecimalText)
    except ValueError:
        pass
    source = _ELEMENT.sub(lambda match: f"{match[1]}, " if match[2] else match[1], text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):  # for invalid escape sequences
            return _convert_node(ast.parse(source, mode="eval").body)
    except (SyntaxError, MemoryError) as error:  # the parser's stack overflow is a MemoryError
        raise ValueError("not a literal") from error
