"""These models say what a config may hold. They also give the JSON Schema for editors."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from clstream.config.document import Document
from clstream.config.yaml_text import MAX_STEPS, TOO_MANY_STEPS
from clstream.errors import InputError, suggestion
from clstream.options import Options


def _split(value: Any) -> Any:
    """Split text such as `(1, 64, 64)`, which the user means as a list."""
    if isinstance(value, str) and any(mark in value for mark in ",(["):
        items = (item.strip(" '\"") for item in value.strip("()[]").split(","))
        return [item for item in items if item]
    return value


def _as_entry(value: Any) -> Any:
    return value if isinstance(value, dict) else {"path": value}


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, float) else value


def _or_empty(value: Any) -> Any:
    return {} if value is None else value


_SPLIT = BeforeValidator(_split)
Number = Annotated[int | float, Field(union_mode="left_to_right")]
Location = Annotated[str, Field(min_length=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Input(_Strict):
    """An array in a file."""

    path: Location
    """A location, such as scan.h5::/exchange/data."""
    decode: bool = True
    """Unpack by scale_factor, add_offset and _FillValue: true or false."""
    resolution: int | None = None
    """The level of a pyramid, a whole number. The finest is 0."""
    along: str | None = None
    """The name of the axis along which the files of a pattern are joined, such as time."""
    shape: Annotated[int | tuple[int, ...] | None, _SPLIT] = None
    """The shape of a raw file, such as [100, 512, 512]."""
    dtype: str | None = None
    """The type in a raw file, such as uint16, or >u2 if it is big-endian."""
    offset: int = 0
    """The number of bytes before the data of a raw file."""
    order: str = "C"
    """C if the last axis of a raw file varies fastest, or F if the first does."""
    anonymous: bool = False
    """Read a public bucket without credentials: true or false."""


class Kernel(_Strict):
    """An OpenCL kernel of your own, which steps call like a function."""

    path: Location
    """A .cl file."""
    name: str | None = None
    """Which kernel, if the file has several."""
    length: str | None = None
    """The argument that receives the tile's element count."""
    whole: Annotated[str | tuple[str, ...], _SPLIT] = ()
    """The arguments that are tables. Each goes to the device whole."""
    halo: Annotated[int | tuple[int, ...] | None, _SPLIT] = None
    """How far CLS_AT reaches: one whole number, or one for each axis."""
    mode: Annotated[str | tuple[str, ...], _SPLIT] = "reflect"
    """What lies past the array's edge: reflect, mirror, nearest, wrap or constant."""
    cval: Number = 0
    """The number past the edge in constant mode."""
    signature: str | None = None
    """The last axes that the kernel sees whole, such as (a,n),(a)->(y,x)."""
    output_sizes: dict[str, int] | None = None
    """The lengths of the axes that only the result has, such as {y: 512, x: 512}."""


class Output(_Strict):
    """Where a step or an input goes."""

    path: Location
    """A location, such as out.h5::/result, or print."""
    dtype: str | None = None
    """The stored type, such as uint16. Values are rounded and clamped to it."""
    chunks: Annotated[int | tuple[int, ...] | None, _SPLIT] = None
    """The shape of a stored chunk, such as [1, 512, 512]."""
    shards: Annotated[int | tuple[int, ...] | None, _SPLIT] = None
    """For Zarr, the shape of a file of several chunks."""
    compression: str | None = None
    """gzip, zstd, lz4, blosc or bitshuffle."""
    level: int | None = None
    """The compression level, a whole number."""
    shuffle: bool = True
    """Shuffle bytes before compressing: true or false."""
    fill_value: Number | None = None
    """The number that NaN becomes in an integer output."""
    attrs: dict[str, Any] | None = None
    """More attributes of the array, such as {units: K}."""
    file_attrs: dict[str, Any] | None = None
    """Attributes of the whole file, such as {title: Monthly means}."""
    ome_version: Annotated[
        str | None, BeforeValidator(_as_text, json_schema_input_type=str | float)
    ] = None
    """For OME-Zarr, 0.5 or 0.4."""
    pyramid_levels: int | None = None
    """For OME-Zarr, the number of levels, with the finest."""
    start: int | None = None
    """The number of the first of a pattern's frames."""


_Input = Annotated[Input, BeforeValidator(_as_entry, json_schema_input_type=str | Input)]
_Kernel = Annotated[Kernel, BeforeValidator(_as_entry, json_schema_input_type=str | Kernel)]
_Output = Annotated[Output, BeforeValidator(_as_entry, json_schema_input_type=str | Output)]
_Variable = Annotated[
    str | None, BeforeValidator(_as_text, json_schema_input_type=str | float | bool | None)
]
_Step = Annotated[str, BeforeValidator(str, json_schema_input_type=str | float | bool | list[Any])]


def _section(kind: Any) -> BeforeValidator:
    return BeforeValidator(_or_empty, json_schema_input_type=kind | None)


class Config(_Strict):
    """A clstream job."""

    vars: Annotated[dict[str, _Variable], _section(dict[str, _Variable])] = {}
    """Texts that fill locations, as ${name}, ${name.stem} or ${name.parent}."""
    inputs: Annotated[dict[str, _Input], _section(dict[str, _Input])] = {}
    """Arrays in files, by the names that steps use."""
    kernels: Annotated[dict[str, _Kernel], _section(dict[str, _Kernel])] = {}
    """OpenCL kernels, by the names that steps call."""
    steps: Annotated[dict[str, _Step], _section(dict[str, _Step]), Field(max_length=MAX_STEPS)] = {}
    """Expressions, in order. Each name is usable below it."""
    outputs: Annotated[dict[str, _Output], _section(dict[str, _Output])] = {}
    """Where results go, by the name of a step or an input."""
    options: Annotated[Options, _section(Options)] = Field(default_factory=Options)
    """How to run the job. A flag overrides the file."""


_SECTION_MODELS: dict[str | int, type[BaseModel]] = {
    "inputs": Input,
    "kernels": Kernel,
    "outputs": Output,
    "options": Options,
}


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}


def validate(document: Document) -> Config:
    try:
        return Config.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key is also a missing one. The message about its spelling helps more.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise InputError(f"{document.place(*problem['loc'])}: {_explain(problem)}") from None


def _explain(problem: Mapping[str, Any]) -> str:
    if problem["loc"][0] == "vars" and problem["loc"][1:]:
        return (
            f"The variable '{problem['loc'][1]}' must be one text, such as scans/0001.h5. Quote it "
            "if it starts with a bracket. For many files, use --each."
        )
    keys = problem["loc"][: 2 if problem["loc"][0] == "options" else 3]
    fields = (_SECTION_MODELS[keys[0]] if keys[1:] else Config).model_fields
    name, owner = keys[-1], ".".join(map(str, keys[:-1]))
    if problem["type"] == "extra_forbidden":
        hint = suggestion(name.lower(), fields) or f" The keys are {', '.join(fields)}."
        return f"There is no key '{name}' in {owner or 'a config'}.{hint}"
    if keys == ("steps",) and problem["type"] == "too_long":
        return TOO_MANY_STEPS
    if not owner:
        return f"{name} must be a mapping: indented lines of 'name: value', with no dashes."
    if problem["type"] == "missing" or problem["input"] in (None, ""):
        return f"{owner} needs a value for {name}. {fields[name].description}"
    reason = problem["msg"][0].lower() + problem["msg"][1:]
    return (
        f"{owner}.{name} cannot be {problem['input']!r:.60}: {reason}. {fields[name].description}"
    )
