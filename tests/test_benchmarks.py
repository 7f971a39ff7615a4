"""The command that writes the benchmarks' tables into the manual."""

import importlib.util

import pytest

from benchmarks.__main__ import MANUAL, commands_in, rewritten

PAGE = """## One

`python -m benchmarks.one DATA` has two tables.

| a |
| 1 |

And then:

| b |
| 2 |

`python -m benchmarks.two` has none.

## Another

| by hand |
"""


def test_a_command_owns_the_tables_up_to_the_next_command_or_heading():
    assert commands_in(PAGE) == ["benchmarks.one DATA"]
    page = rewritten(PAGE, "benchmarks.one DATA", "| a |\n| \\3 |\n\nA remark.\n| b |\n| 4 |\n")
    assert page == PAGE.replace("| 1 |", "| \\3 |").replace("| 2 |", "| 4 |")


def test_an_output_with_another_number_of_tables_is_refused():
    with pytest.raises(ValueError, match="printed 1 tables"):
        rewritten(PAGE, "benchmarks.one DATA", "| a |\n")


def test_every_benchmark_that_the_manual_names_exists():
    commands = [each for page in MANUAL.glob("*.md") for each in commands_in(page.read_text())]
    assert len(commands) > 10
    assert all(importlib.util.find_spec(command.split()[0]) for command in commands)
