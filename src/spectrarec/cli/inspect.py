"""The `inspect` command."""

from collections.abc import Iterator
from typing import Any

from spectrarec.cli.inputs import catalogue_text
from spectrarec.cli.output import print_json, print_table
from spectrarec.cli.params import AsJson
from spectrarec.cli.sources import Sources, with_sources
from spectrarec.text import quoted

_COUNTS_AS = {"negative": " (counts against the item)", "impression": " (not a touch)"}


@with_sources()
def inspect(sources: Sources, as_json: AsJson = False) -> None:
    """Show how event files are read, and what would hurt training."""
    from spectrarec.data.summary import inspection

    result = sources.read()
    found, log = inspection(result), sources.completed(result.log)
    found["catalogue"] = log.catalogue and log.catalogue.summary(log.item_events > 0)
    if as_json:
        return print_json(found)
    for file in found["files"]:
        print(f"{file['name']}: {'; '.join(file['notes']) or 'a typed table'}")
        columns = [(role, c["column"], c["why"]) for role, c in file["columns"].items()]
        print_table(("role", "column", "chosen"), columns, left=3)
    rows = found["rows"]
    dropped = "".join(f" + {count:,} {reason}" for reason, count in rows["dropped"].items())
    print(f"\n{rows['read']:,} rows read = {rows['kept']:,} kept{dropped or ' + 0 dropped'}")
    print(
        f"{found['users']:,} users and {found['items']:,} items; {found['density']:.3%} of their "
        f"pairs have an event; the median user has {found['median_events_per_user']:g} events"
    )
    if found["time_span"]:
        print("From {} to {}".format(*found["time_span"]))
    if found["catalogue"]:
        print(catalogue_text(found["catalogue"]))
    print()
    funnel = [
        (
            step["behavior"]
            + " (target)" * (step["behavior"] == found["target"])
            + _COUNTS_AS.get(step["counts_as"], ""),
            *(f"{step[count]:,}" for count in ("events", "users", "items")),
            "-" if step["with_target"] is None else f"{step['with_target']:.1%}",
        )
        for step in found["funnel"]
    ]
    print_table(("behaviour", "events", "users", "items", "pairs with the target"), funnel)
    print("".join(f"\n{line}" for line in _about_orders(found)))
    remarks = [f"Note: {note}." for note in found["notes"]]
    remarks += [f"Concern: {concern}" for concern in found["concerns"]]
    print("".join(f"\n{remark}" for remark in remarks))
    return None


def _about_orders(found: dict[str, Any]) -> Iterator[str]:
    if bought := found["purchases"]:
        yield (
            f"Repeats: {bought['repeat_share']:.1%} of purchases are of an item bought before. "
            f"Lists will {'hold' if bought['lists_repeats'] else 'leave out'} such items."
        )
        if baskets := bought["baskets"]:
            several = bought["baskets_of_several_share"]
            yield f"Baskets: {baskets:,}, and {several:.1%} of them hold several items."
        undone = bought["returned_share"]
        yield f"Returns: {bought['returns']:,}, which undo {undone:.1%} of the purchases."
    links = found["links"]
    if ids := links["anonymous_ids"]:
        yield (
            f"Linked ids: {links['linked'] / ids:.1%} of the {ids:,} anonymous ids have one login, "
            f"which {links['joined_rows']:,} more rows join; {links['shared']:,} have several."
        )
    if fees := found["fees"]:
        yield (
            f"Postage, discounts and fees: {sum(fees.values()):,} rows seem to be these, of the "
            f"items {quoted(fees)}. They are kept as items; leave each out with --drop-item."
        )
