"""The quality of `together`, `similar` and `audience`, and of lists of new items."""

import numpy as np
import polars as pl
from scipy.stats import rankdata

import spectrarec as sr
from benchmarks.common import header, ndcg, row, task_arguments, tasks_in
from spectrarec.data.histories import DAY

_HALF_LIVES = (14, 30, 60, 120, 365)  # days; each rule gets the best of these


def carts_of(task, held, held_out):
    """Up to three items of each later order, and the rest of it."""
    if held_out == "test":
        folder = task.folder.with_name(task.name.replace("repeat", "basket"))
        carts, rest = (
            pl.read_csv(folder / n, infer_schema=False) for n in ("carts.csv", "test.csv")
        )
        return carts, rest.rename({"user_id": "cart_id"})
    lines = held.to_frame().select("user_id", "item_id", cart_id="order_id")
    lines = lines.unique(maintain_order=True).sample(fraction=1, shuffle=True, seed=0)
    lines = lines.filter(pl.len().over("cart_id") > 1)
    in_cart = (pl.int_range(pl.len()) < pl.min_horizontal(pl.len() // 2, 3)).over("cart_id")
    return lines.filter(in_cart), lines.filter(~in_cart)


def cart_figures(model, carts, rest):
    """NDCG@10 for a guest and, where the carts name one, for their user; and the share of the
    carts for which the commonest first item comes first."""
    lists = model.together(carts=carts.select("cart_id", "item_id"))
    firsts = lists.filter(rank=1)["item_id"]
    named = ndcg(model.together(carts=carts), rest, "cart_id") if "user_id" in carts else np.nan
    return ndcg(lists, rest, "cart_id"), named, firsts.value_counts()["count"].max() / len(firsts)


def similar_figures(pairs, log, items):
    """The share of similar items that are among the 50 best-sellers, and in the same category."""
    leaders = log.items.take(np.argsort(-log.item_events, kind="stable")[:50]).to_list()
    category = dict(items.select("item_id", "category").rows())
    same = [category.get(a, 0) == category.get(b, 1) for a, b in pairs.select(pl.nth(0, 1)).rows()]
    return pairs["similar_item_id"].is_in(leaders).mean(), np.mean(same)


def implicit_neighbors(log, anchors):
    from implicit.nearest_neighbours import CosineRecommender
    from scipy.sparse import csr_matrix

    counts = csr_matrix((np.ones(len(log)), (log.history.row, log.history.item)))
    model = CosineRecommender(K=11)
    model.fit(counts, show_progress=False)
    pairs = [
        (log.items.text[own], log.items.text[other])
        for own in anchors
        for other in [n for n in model.similar_items(own, 11)[0] if n != own][:10]
    ]
    return pl.DataFrame(pairs, ["item_id", "similar_item_id"], orient="row")


def auc(scores, labels):
    positives = labels.sum()
    lead = rankdata(scores)[labels].sum() - positives * (positives + 1) / 2
    return lead / positives / (~labels).sum()


def audience_figures(model, log, held, items):
    """For the given items: the buyers in each top 100, those of the rule, and the summed chances
    of the top 100 and of all users over the buyers found. For no item: both AUCs, and that sum."""
    history, users, later = log.history, len(log.users), held.to_frame()
    weights = [np.exp2((history.time - log.newest) / (days * DAY)) for days in _HALF_LIVES]

    def marks(ids):
        return np.isin(log.users.text, ids.to_list())

    def chances(item):
        table = model.audience(item, k=None)
        return table["chance"].to_numpy()[np.argsort(log.users.find(table["user_id"].to_list()))]

    found, by_rule, said, all_said, all_found = 0, np.zeros(len(weights)), 0, 0, 0
    for item in items:
        bought = marks(later.filter(item_id=log.items.text[item])["user_id"])
        own, chance = history.item == item, chances(log.items.text[item])
        top = np.argsort(-chance, kind="stable")[:100]
        found, said = found + bought[top].sum(), said + chance[top].sum()
        all_found, all_said = all_found + bought.sum(), all_said + chance.sum()
        for n, weight in enumerate(weights):
            score = np.bincount(history.row[own], weight[own], users)
            by_rule[n] += bought[np.argsort(-score, kind="stable")[:100]].sum()
    bought, chance, visits = marks(later["user_id"]), chances(None), history.moment_starts
    counts = (np.bincount(history.row[visits], weight[visits], users) for weight in weights)
    of_items = found, by_rule.max(), said / found, all_said / all_found
    return (
        *of_items,
        auc(chance, bought),
        max(auc(c, bought) for c in counts),
        chance.sum() / bought.sum(),
    )


def new_item_figure(model, task, log, held, held_out):
    """NDCG@10 among the items that have no event yet."""
    truth = held.to_frame().filter(~pl.col("item_id").is_in(log.items.text))
    new = truth["item_id"].unique()
    if held_out == "test":
        folder = task.folder.with_name(task.name.replace("future", "new"))
        truth, new = (
            pl.read_csv(folder / n, infer_schema=False) for n in ("test.csv", "allow.csv")
        )
        new = new["item_id"]
    return ndcg(model.recommend(truth["user_id"].unique(), allow=new), truth, "user_id")


def busiest(log, count):
    return np.argsort(-log.item_events, kind="stable")[:count]


def main():
    given = task_arguments(__doc__, "the models")
    header("Task", "Figure", "Value")
    for task in tasks_in(given.data, given.task):
        if not (task.folder / "items.csv").exists():
            continue

        def report(names, values):
            for name, value in zip(names, values, strict=True):
                row(task.name, name, f"{value:.4g}")

        log, held = task.parts(given.held_out)
        model = sr.Hybrid().fit(log, items=task.folder / "items.csv")
        if given.keep:
            model.save(given.keep / task.name)
        lists = sr.evaluate(model, held, 10, exclude_seen=task.exclude_seen)
        report(["recommend: NDCG@10"], [lists["ndcg@10"]])
        if not task.name.endswith("-repeat"):
            report(
                ["new items: NDCG@10"], [new_item_figure(model, task, log, held, given.held_out)]
            )
            continue
        names = ("NDCG@10", "NDCG@10 with the user", "commonest first item")
        carts = carts_of(task, held, given.held_out)
        report([f"together: {name}" for name in names], cart_figures(model, *carts))
        names = (
            *("buyers in the top 100s", "the rule's", "said / found, top 100s", "all users"),
            *("AUC with no item", "the rule's", "said / found"),
        )
        figures = audience_figures(model, log, held, busiest(log, 500)[::5])
        report([f"audience: {name}" for name in names], figures)
        items = pl.read_csv(task.folder / "items.csv", infer_schema=False)
        if "category" in items:
            anchors = busiest(log, 1000)
            tables = {
                "with the catalogue": model.similar(log.items.take(anchors)),
                "without": sr.Hybrid().fit(log).similar(log.items.take(anchors)),
                "implicit's cosine": implicit_neighbors(log, anchors),
            }
            for how, pairs in tables.items():
                names = [f"similar, {how}: {name}" for name in ("top-50 sellers", "same category")]
                report(names, similar_figures(pairs, log, items))


if __name__ == "__main__":
    main()
