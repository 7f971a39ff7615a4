"""Writes reference.md from the declarations of the commands and options."""

import json
from pathlib import Path

import typer

from spectrarec.cli.main import app
from spectrarec.data.reading.options import ReadOptions
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.registry import MODELS, model_class
from spectrarec.models.sequential.options import SequenceOptions
from spectrarec.training.options import TrainingOptions

PATH = Path(__file__).with_name("reference.md")
FAMILIES = {
    "Every trained model": TrainingOptions,
    "Graph models": GraphOptions,
    "Sequential models": SequenceOptions,
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(line) + " |\n" for line in lines) if rows else ""


def value(default):
    return f"`{json.dumps(default, default=str)}`"


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        own = [p for p in command.params if p.name not in ReadOptions.model_fields]
        arguments = [p.metavar for p in own if p.param_type_name == "argument"]
        rows = [
            (
                f"`{p.opts[0]}`",
                "required"
                if p.required
                else ("" if p.default is None or p.default is False else value(p.default)),
                p.help or "",
            )
            for p in own
            if p.param_type_name == "option"
        ]
        reads = " Takes the options for [reading files](#reading-files)." * (own != command.params)
        yield f"### {' '.join([name, *arguments])}\n\n{command.help}{reads}\n"
        yield table(("Option", "Default", "Meaning"), rows)


def options(kind, inherited=()):
    defaults = kind().model_dump()
    return table(
        ("Option", "Default", "Meaning"),
        [
            (f"`{name}`", value(defaults[name]), field.description)
            for name, field in kind.model_fields.items()
            if name not in inherited
        ],
    )


def models():
    for title, kind in FAMILIES.items():
        yield f"### {title}\n"
        yield options(kind, () if kind is TrainingOptions else TrainingOptions.model_fields)
    for name in MODELS:
        model = model_class(name)
        kind = model.options_type
        shared = {}
        for family in FAMILIES.values():
            if issubclass(kind, family) or (
                family is TrainingOptions and "epochs" in kind.model_fields
            ):
                shared |= family().model_dump()
        own = [
            f"`{key}={json.dumps(v)}`"
            for key, v in kind().model_dump().items()
            if shared.get(key, v) != v
        ]
        yield f"### {name}\n\n`sr.{model.__name__}`. {model.__doc__.splitlines()[0]}\n"
        yield f"Its own defaults: {', '.join(own)}.\n" if own else ""
        yield options(kind, shared)


def reference():
    parts = [
        "# Reference\n\nWritten by `python -m docs.make_reference`.\n",
        "## Commands\n\nResults go to standard output, and progress to standard error.\n",
        *commands(),
        "## Reading files\n\nKeywords of `read_events`, and flags such as `--user-column`.\n",
        options(ReadOptions),
        "## Models\n\nKeywords of a model's class, keys in a TOML file, or `--set KEY=VALUE`.\n",
        *models(),
    ]
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    PATH.write_text(reference(), "utf-8")
