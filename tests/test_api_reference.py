"""docs/api.md agrees with the code."""

import inspect
import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

import harness
import readers

REFERENCE = (Path(__file__).parents[1] / "docs/api.md").read_text()
LAYER_SIGNATURES = re.findall(
    r"^\| `(\w+)\.(\w+)\((.*?)\)`", REFERENCE.partition("## Layers")[2], re.M
)


@pytest.mark.parametrize(("module_name", "name", "documented"), LAYER_SIGNATURES)
def test_layer_signature_is_as_documented(module_name, name, documented):
    signature = inspect.signature(getattr(import_module(f"readers.layers.{module_name}"), name))
    parameters = [str(p.replace(annotation=p.empty)) for p in signature.parameters.values()]
    assert ", ".join(parameters) == documented


def test_every_public_name_and_field_is_documented():
    documented_names = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", REFERENCE))))
    types = harness.Request, readers.Batch, readers.Text, readers.Inputs, readers.ReaderSpec
    field_names = {field.name for type_ in types for field in fields(type_)}
    assert {*harness.__all__, *readers.__all__, *field_names} - documented_names == set()
    assert LAYER_SIGNATURES
