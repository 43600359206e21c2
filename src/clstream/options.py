"""One model defines a job's options for Python keywords, config keys and command-line flags."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, ValidationError
from pydantic_core import PydanticCustomError

from clstream import system
from clstream.errors import InputError, suggestion


def _check_size(value: Any) -> Any:
    """Refuse a size such as '1,5 GB'. pydantic reads only its start, which is one byte."""
    if isinstance(value, str) and not re.fullmatch(r"\s*\d*\.?\d+\s*[A-Za-z]*\s*", value):
        raise PydanticCustomError("size", "Write one number, with a point for decimals, and a unit")
    return value


Bytes = Annotated[ByteSize, Field(gt=0), BeforeValidator(_check_size)]


class Options(BaseModel):
    """These options say how to run a job. None changes a per-element or window result."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    device: int | str = Field(
        default="auto",
        description="auto, gpu, cpu, all, an index from `clstream devices`, or part of a name.",
    )
    device_memory: Bytes | None = Field(
        default=None, description="Cap on all OpenCL buffers, staging included, such as 512MiB."
    )
    host_memory: Bytes | None = Field(
        default=None, description="Cap on host buffers, caches and codec scratch."
    )
    transfer: Literal["auto", "pinned", "zero-copy", "pageable"] = Field(
        default="auto", description="How tiles reach the device."
    )
    queues: int = Field(
        default=2, ge=1, le=16, description="Command queues; 1 turns overlap on the device off."
    )
    threads: int | None = Field(
        default=None, ge=1, le=1024, description="Workers that read, decode, encode and write."
    )
    overwrite: bool = Field(default=False, description="Replace an output dataset that exists.")
    sync: bool = Field(default=True, description="Force data to disk before calling it done.")
    scratch: Path | None = Field(
        default=None, description="Folder for intermediate results too large for memory."
    )
    progress: bool | None = Field(
        default=None, description="Show progress bars; by default on a terminal or in a notebook."
    )
    scheduler: Any = Field(default=None, description="Address of a dask.distributed scheduler.")


def parse_options(keywords: dict[str, Any]) -> Options:
    """Check keywords, and explain the first that is wrong."""
    if isinstance(scratch := keywords.get("scratch"), str | Path):
        keywords = keywords | {"scratch": Path(system.expand_home(scratch))}
    try:
        return Options(**keywords)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if name not in Options.model_fields:
            hint = suggestion(name, Options.model_fields)
            raise InputError(f"There is no option '{name}'.{hint}") from None
        raise InputError(
            f"Option {name} cannot be {keywords[name]!r}: {problem['msg']}. "
            f"{Options.model_fields[name].description}"
        ) from None
