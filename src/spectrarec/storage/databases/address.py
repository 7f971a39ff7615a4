"""A database's address, with its password kept apart from all that is ever shown."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from spectrarec.errors import InputError

VARIABLE = "SPECTRAREC_DATABASE"
_SUFFIXES = {".sqlite": "sqlite", ".sqlite3": "sqlite", ".db": "sqlite", ".duckdb": "duckdb"}
# Up to the last @, because people do not escape the one in their password.
_LOGIN = re.compile(r"([^:/@]*):(.*)@([^@]*)", re.S)
_IN_QUERY = re.compile(r"(?<=[?&])password=([^&]*)&?")


@dataclass(frozen=True)
class Address:
    kind: str  # "postgresql", "sqlite" or "duckdb"
    place: str  # a URL without its password, or a path
    password: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, given: str | os.PathLike[str] | None) -> Self:
        text = os.fspath(given or os.environ.get(VARIABLE, "")).strip()
        if not text:
            raise InputError(f"No database is named. Set {VARIABLE}, or give --database.")
        scheme, is_url, rest = text.partition("://")
        kind = scheme.partition("+")[0].lower()  # SQLAlchemy adds a driver's name
        if is_url and kind in ("postgresql", "postgres"):
            password = None
            if found := _IN_QUERY.search(rest):
                password, rest = found[1], _IN_QUERY.sub("", rest).rstrip("?&")
            if found := _LOGIN.fullmatch(rest):
                password, rest = found[2], f"{found[1]}@{found[3]}"
            return cls("postgresql", f"postgresql://{rest}", password and unquote(password))
        if is_url and kind in ("sqlite", "duckdb"):
            return cls(kind, rest.removeprefix("/"))
        if not is_url and (suffix := Path(text).suffix.lower()) in _SUFFIXES:
            return cls(_SUFFIXES[suffix], text)
        raise InputError(
            "The database's address must look like postgresql://user@host/shop, "
            "sqlite:///shop.db or duckdb:///shop.duckdb."
        )

    @property
    def file(self) -> Path | None:
        return None if self.kind == "postgresql" else Path(self.place).expanduser()
