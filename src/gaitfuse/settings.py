"""The base of every config, recipe and stored header: frozen, and strict about unknown keys."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from gaitfuse.errors import GaitfuseError, require_known_version, wrap_errors


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(str(step) for step in problem["loc"])
            if problem["type"] == "extra_forbidden":
                raise GaitfuseError(f"{source}: unknown key {key!r}") from None
            reason = problem["msg"].removeprefix("Value error, ")
            raise GaitfuseError(f"{source}: {key}: {reason}" if key else f"{source}: {reason}") from None

    @classmethod
    def parse_stored(cls, text: str | bytes, source: object) -> Self:
        """Read the JSON header of a stored format, whose `format_version` field defaults to the newest we know."""
        with wrap_errors(source, "its header is damaged", ValueError, TypeError, KeyError, RecursionError):
            values = json.loads(text)
            require_known_version(source, values["format_version"], cls.model_fields["format_version"].default)
        return cls.parse(values, source)
