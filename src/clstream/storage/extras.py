"""This module imports the libraries that only some users install."""

from importlib import import_module
from types import ModuleType

from clstream.errors import InputError


def require(module_name: str, extra: str) -> ModuleType:
    """Import a library of one of clstream's extras, or say how to install it."""
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        package = module_name.partition(".")[0]
        raise InputError(
            f"This needs {package}, which is not installed. Run `pip install {package}`, "
            f"or install clstream with its '{extra}' extra."
        ) from error
