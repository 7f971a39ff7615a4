"""Options are declared once, here; keywords, TOML, --set, the docs and the tuner read them."""

import inspect
import textwrap
from collections.abc import Mapping
from types import NoneType
from typing import Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from spectrarec.errors import InputError
from spectrarec.text import quoted


def option(default: Any, description: str, *, tune: tuple[Any, ...] = (), **limits: Any) -> Any:
    """Declare an option. `tune` lists the values that a search may try."""
    return Field(default, description=description, json_schema_extra={"tune": [*tune]}, **limits)


class Options(BaseModel):
    """A frozen set of options that rejects unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # A subclass's own defaults for options that it inherits.
    DEFAULTS: ClassVar[Mapping[str, Any]] = {}
    # And its own values for a search to try.
    SEARCH: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    # Named bundles of values, chosen with the `preset` option. Explicit values win over them.
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _fill(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = {**cls.DEFAULTS, **cls.PRESETS.get(str(given.get("preset")), {}), **given}
        for name, field in cls.model_fields.items():
            # TOML and --set can say None only in words.
            kinds = get_args(field.annotation)
            if NoneType in kinds and str not in kinds and values.get(name) in ("none", "null"):
                values[name] = None
        return values

    @property
    def has_epochs(self) -> bool:
        """Whether the model learns by gradient descent, and so depends on its seed."""
        return "epochs" in type(self).model_fields

    @property
    def changed(self) -> dict[str, Any]:
        """Its preset, and what differs from that: the least that builds these options again."""
        own = self.model_dump()
        preset = {"preset": own["preset"]} if own.get("preset") in self.PRESETS else {}
        usual = type(self)(**preset).model_dump()
        return preset | {name: value for name, value in own.items() if value != usual[name]}

    @classmethod
    def searched(cls) -> dict[str, list[Any]]:
        """The values that a search may try, of each option that has some."""
        declared = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        values = {name: extra["tune"] for name, extra in declared.items()}  # type: ignore[index]
        return {name: [*own] for name, own in (values | dict(cls.SEARCH)).items() if own}  # type: ignore[misc]

    @classmethod
    def signature(cls) -> inspect.Signature:
        """The options as keyword arguments, with their defaults."""
        keyword = inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature(
            [
                inspect.Parameter(name, keyword, default=cls.DEFAULTS.get(name, field.default))
                for name, field in cls.model_fields.items()
            ]
        )

    @classmethod
    def describe(cls) -> str:
        """The options as the `Args` section of a docstring."""
        lines = [
            textwrap.fill(
                f"{name}: {field.description}",
                88,
                initial_indent=4 * " ",
                subsequent_indent=8 * " ",
            )
            for name, field in cls.model_fields.items()
        ]
        return "\n".join(["Args:", *lines]) if lines else ""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate values from a user, with one readable message for what is wrong."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"]))
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                known = quoted(cls.model_fields, limit=99)
                reason = f"Unknown option {name!r}. The options are: {known}"
            elif name:
                reason = f"Option {name} cannot be {problem['input']!r}: {reason}"
            raise InputError(f"{reason.rstrip('.')}.") from None
