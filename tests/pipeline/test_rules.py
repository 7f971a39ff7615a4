"""Stock, conditions and caps, held against a naive filter over the whole ranking."""

import operator
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spectrarec as sr
from spectrarec.data.products.reader import with_items
from spectrarec.errors import InputError
from tests.support import Fixed, listed, log_of, random_log

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ANY_CONDITION = st.one_of(
    st.tuples(st.just("price"), st.sampled_from([*SIGNS, "=", "!="]), st.integers(0, 9)),
    st.tuples(
        st.sampled_from(["brand", "tags"]), st.sampled_from(["=", "!="]), st.sampled_from("abcz")
    ),
)
RULES = st.tuples(
    st.lists(ANY_CONDITION, max_size=3),
    st.dictionaries(st.sampled_from(["brand", "tags", "price"]), st.integers(1, 4)),
    st.integers(1, 25),
)


def random_products(ids, rng):
    """Some have empty cells, and some are missing."""
    return {
        item: {
            "price": rng.choice([None, *range(10)]),
            "brand": rng.choice([None, *"abcd"], p=[0.02, 0.8, 0.06, 0.06, 0.06]),
            "tags": [tag for tag in "abcde" if rng.random() < 0.3],
            "stock": int(rng.random() < 0.8 or item == ids[0]),
        }
        for item in ids
        if rng.random() < 0.97 or item == ids[0]
    }


def as_table(products):
    rows = [{"id": i, **row, "tags": ", ".join(row["tags"]).upper()} for i, row in products.items()]
    return pl.DataFrame(rows, schema_overrides={"price": pl.Int64})


def naive(ranking, products, conditions, caps, k, any_stock=False):
    kept, used = [], Counter()
    for item in ranking:
        row = products.get(item, {})

        def values(name, row=row):
            cell = row.get(name)
            return cell if isinstance(cell, list) else [] if cell is None else [cell]

        def holds(name, sign, value):
            if sign == "=":
                return any(v in values(name) for n, s, v in conditions if (n, s) == (name, "="))
            if sign == "!=":
                return value not in values(name)
            return any(SIGNS[sign](own, value) for own in values(name))

        groups = [(name, value) for name in caps for value in values(name)]
        fits = all(holds(*c) for c in conditions) and all(used[g] < caps[g[0]] for g in groups)
        if fits and (any_stock or row.get("stock", 1)):
            kept.append(item)
            used.update(groups)
    return kept[:k]


def as_options(conditions, caps):
    return {"where": ["{}{}{}".format(*condition) for condition in conditions], "max_per": caps}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, 999), st.sampled_from(["dense", "popular", "trending", "recent"]), RULES)
def test_lists_equal_a_naive_filter_of_the_whole_ranking(seed, kind, rules):
    rng, log = np.random.default_rng(seed), random_log(users=30, items=250, events=25, seed=seed)
    products = random_products([*log.items.values, 1000, 1001], rng)
    log = with_items(log, as_table(products))
    scores = rng.random((len(log.users), len(log.items)))
    model = Fixed(log, scores) if kind == "dense" else sr.create(kind).fit(log)
    events = [{"user_id": 1, "item_id": log.items.values[0], "behavior": "dislike"}]
    how = {"users": [0, 1, 2, 99], "events": events, "exclude_seen": "buy"}
    whole = model.recommend(k=10**6, include_out_of_stock=True, **how)
    lists = model.recommend(k=rules[2], **as_options(*rules[:2]), **how)
    for user in how["users"]:
        ranking = listed(whole.filter(user_id=user))
        assert listed(lists.filter(user_id=user)) == naive(ranking, products, *rules)


@pytest.fixture(scope="module")
def with_products(trained):
    model = trained("hybrid")
    products = random_products(model.log.items.text, np.random.default_rng(0))
    fitted = sr.Hybrid(**model.options.model_dump()).fit(model.log, items=as_table(products))
    return fitted, products


@settings(derandomize=True, deadline=None, max_examples=60)
@given(rules=RULES, number=st.integers(0, 150))
def test_every_placement_of_the_default_model_keeps_the_rules(with_products, rules, number):
    (model, products), options, k = with_products, as_options(*rules[:2]), rules[2]
    user, items = model.log.users.text[number], model.log.items.text
    for ask in (
        lambda **how: model.recommend(user, exclude_seen="none", **how),
        lambda **how: model.together(items[number], user=user, exclude_seen="none", **how),
    ):
        # Candidates depend on the filter, so the order may; but no list breaks a rule or is short.
        own = listed(ask(k=k, **options))
        everything = listed(ask(k=10**6, include_out_of_stock=True))
        assert own == naive([*dict.fromkeys(own + everything)], products, *rules)
    ranking = model.similar(items[number], 10**6, include_out_of_stock=True)["similar_item_id"]
    similar = model.similar(items[number], k, **options)["similar_item_id"]
    assert [*similar] == naive(ranking, products, *rules)

    offered = [*items[number : number + 30], "unheard of"]
    ranking = listed(model.rerank(user, offered))
    with pytest.warns(sr.DataWarning, match="removed"):
        reranked = model.rerank(user, [*offered, items[-1]], k, deny=items[-1], **options)
    assert listed(reranked) == naive(ranking, products, *rules, any_stock=True)


@pytest.fixture(scope="module")
def model():
    items = {
        "Item ID": ["a", "b", "c", "d"],
        "Product Type": ["Drinks > Tea", "drinks>coffee", "茶 x=1", None],
        "Variant Price": ["1,200.50", "3", None, "20"],
        "added": ["2026-01-05 10:00", "2026-03-01", None, "2025-12-31"],
        "code": ["007", "7", "x", None],
        "rank": [4, 3, 2, 1],
    }
    return sr.create("popular").fit(log_of("u a buy"), items=items)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("category=tea", "a"),
        ("Product Type = DRINKS", "ab"),
        ("product_type=drinks > coffee", "b"),
        ("category==茶 x=1", "c"),
        ("category='tea'", "a"),
        ("category=", "d"),
        ("category!=", "abc"),
        ("category=te", ""),
        ("price<=20", "bd"),
        ("price=3.0", "b"),
        ("price!=3", "acd"),
        (["price>3", "price<100"], "d"),
        (["category=tea", "Product Type=coffee", "price<10"], "b"),
        ("added>=2026-01-05", "ab"),
        ("code=007", "a"),
        ("category=tea' OR 1=1 --", ""),
    ],
)
def test_conditions(model, where, expected):
    assert "".join(listed(model.recommend("guest", where=where))) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "tea"}, "not a condition"),
        ({"where": "price=>3"}, "not a condition"),
        ({"where": "price<>3"}, "not a condition"),
        ({"where": {"category": "tea"}}, "not a condition"),
        ({"where": "colour=red"}, "no column 'colour'.*'category'"),
        ({"where": "price<cheap"}, "a number like"),
        ({"where": "price<nan"}, "a number like"),
        ({"where": "added<2026"}, "a date like"),
        ({"where": "category<5"}, "other text than numbers"),
        ({"max_per": {"category": 0}}, "at least 1"),
        ({"max_per": "category=2"}, "is given like"),
        ({"show": ["colour"]}, "no column 'colour'"),
    ],
)
def test_a_bad_rule_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        model.recommend("guest", **options)


def test_a_rule_without_a_catalogue_says_so(trained):
    with pytest.raises(InputError, match="--items"):
        trained("popular").recommend("guest", where="price<3")


def test_a_shown_column_never_replaces_one_of_the_lists(model):
    row = model.recommend("guest", 1, show=["rank", "price"]).row(0, named=True)
    assert (row["rank"], row["catalogue_rank"], row["price"]) == (1, 4, 1200.5)


def test_allowing_an_item_does_not_put_it_in_stock_but_evaluation_ignores_stock():
    log = log_of("u a buy", "v a buy", "w b buy")
    model = sr.create("popular").fit(log, items={"id": ["a", "b"], "stock": [0, 1]})
    assert listed(model.recommend("guest", allow=["a", "b"])) == ["b"]
    assert sr.evaluate(model, log_of("w a buy"), 1)["hit_rate@1"] == 1
