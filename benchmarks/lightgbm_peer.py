"""What a shop's data scientist would build: candidates and features, and LightGBM to rank them.

It learns from snapshots of the past, each labelled by the purchases of the horizon that followed.
It shares no code with spectrarec's models.
"""

import lightgbm
import numpy as np
import polars as pl
from implicit.nearest_neighbours import ItemItemRecommender
from scipy.sparse import csr_matrix, diags

SNAPSHOTS = 4
PAIR_HALF_LIVES, ITEM_HALF_LIVES = (7, 30, 90, 365), (2, 7, 30, 120)  # days
CANDIDATES = {"own": 100, "neighbors": 50, "text": 15, "trend": 15}
USERS_PER_BLOCK = 256
SETTINGS = {"objective": "binary", "learning_rate": 0.06, "min_data_in_leaf": 200, "verbose": -1}
TREES = 150


def decayed(half_life):
    return (0.5 ** (pl.col("age") / half_life)).sum()


def unit_rows(matrix):
    lengths = np.sqrt(np.asarray(matrix.multiply(matrix).sum(1)).ravel())
    return (diags(1 / np.maximum(lengths, 1e-9)) @ matrix).astype(np.float32).tocsr()


def described_by(terms, items):
    """Items by terms, as TF-IDF, from a table with an `item` and a `term` in each row."""
    terms = terms.drop_nulls().unique(maintain_order=True)
    idf = terms.select((items / pl.len().over("term")).log()).to_series()
    column = terms["term"].rank("dense") - 1
    return unit_rows(csr_matrix((idf, (terms["item"], column)), (items, column.max() + 1)))


class TwoStage:
    def __init__(self, events, catalogue):
        """Tables with text ids. The events are purchases."""
        self.users = events["user_id"].unique().sort()
        self.items = pl.concat([events["item_id"], catalogue["item_id"]]).unique().sort()
        item = pl.col("item_id").cast(pl.Enum(self.items)).to_physical().cast(pl.Int32)
        self.visits = events.select(
            user=pl.col("user_id").cast(pl.Enum(self.users)).to_physical().cast(pl.Int32),
            item=item,
            day=pl.col("timestamp").dt.epoch("d"),
        ).unique(maintain_order=True)
        text = pl.concat_str(pl.col("^(title|tags)$"), separator=" ", ignore_nulls=True)
        terms = {"text": text.str.to_lowercase().str.extract_all(r"\w+")}
        terms |= {name: pl.concat_list(name) for name in ("category", "brand") if name in catalogue}
        self.contents = {
            name: described_by(
                catalogue.select(item=item, term=own).explode("term"), len(self.items)
            )
            for name, own in terms.items()
        }

    def fit(self, horizon, threads=1):
        tables, self.threads = [], threads
        for number in range(1, SNAPSHOTS + 1):
            day = self.visits["day"].max() - number * horizon
            later = self.visits.filter(pl.col("day").is_between(day, day + horizon, "right"))
            bought = later.select("user", "item", label=1).unique()
            table = self.candidates(day, bought["user"].unique())
            tables.append(table.join(bought, ["user", "item"], "left", maintain_order="left"))
        table = pl.concat(tables)
        data = lightgbm.Dataset(
            self.matrix(table.drop("label")), table["label"].fill_null(0).to_numpy()
        )
        self.booster = lightgbm.train(SETTINGS | {"num_threads": threads}, data, TREES)
        return self

    def recommend(self, repeats, k=10):
        table = self.candidates(self.visits["day"].max(), self.visits["user"].unique())
        table = table if repeats else table.filter(pl.col("times").is_null())
        score = self.booster.predict(self.matrix(table), num_threads=self.threads)
        best = table.select("user", "item", score=score).with_columns(
            rank=pl.col("score").rank("ordinal", descending=True).over("user")
        )
        best = best.filter(pl.col("rank") <= k)
        return best.select(
            "rank", user_id=self.users.gather(best["user"]), item_id=self.items.gather(best["item"])
        )

    @staticmethod
    def matrix(table):
        return table.drop("user", "item").cast(pl.Float32).to_numpy()

    def candidates(self, day, users):
        """A row for each of the users' candidates, with its features as of the end of `day`."""
        age = pl.col("age")
        past = self.visits.filter(pl.col("day") <= day).with_columns(age=day - pl.col("day"))
        of_users = past.group_by("user").agg(
            visits=age.n_unique(), lines=pl.len(), away=age.min(), pace=age.max() / age.n_unique()
        )
        of_pairs = past.group_by("user", "item").agg(
            *(decayed(days).alias(f"own_{days}") for days in PAIR_HALF_LIVES),
            times=pl.len(),
            first=age.max(),
            last=age.min(),
        )
        of_items = past.group_by("item").agg(
            *(decayed(days).alias(f"sales_{days}") for days in ITEM_HALF_LIVES),
            item_age=age.max(),
            rebuying=pl.len() / pl.col("user").n_unique(),
        )
        gap = (pl.col("first") - pl.col("last")) / (pl.col("times") - 1)
        table = self.retrieved(
            of_pairs, of_items, users.filter(users.is_in(of_users["user"].implode()))
        )
        for features, keys in (
            (of_pairs, ["user", "item"]),
            (of_users, "user"),
            (of_items, "item"),
        ):
            table = table.join(features, keys, "left", maintain_order="left")
        return table.with_columns(
            gap=gap, overdue=pl.col("last") / gap, share=pl.col("times") / pl.col("visits")
        )

    def retrieved(self, of_pairs, of_items, users):
        """The candidates, with the user's affinity to each by neighbours and by the catalogue."""
        shape, pairs = (len(self.users), len(self.items)), (of_pairs["user"], of_pairs["item"])
        own = csr_matrix((of_pairs["own_90"].log1p(), pairs), shape, np.float32)
        cosine = ItemItemRecommender(K=50, num_threads=self.threads)
        cosine.fit(unit_rows(own.sign().T).T.tocsr().astype(np.float64), show_progress=False)
        neighbors, trend = cosine.similarity.astype(np.float32), np.ones(shape[1], np.float32)
        trend[of_items["item"]] += of_items["sales_30"].to_numpy()
        parts = []
        for block in np.array_split(users.sort().to_numpy(), len(users) // USERS_PER_BLOCK + 1):
            rows = own[block]
            affinities = {"neighbors": (unit_rows(rows) @ neighbors).toarray()} | {
                name: (terms @ unit_rows(rows @ terms).toarray().T).T
                for name, terms in self.contents.items()
            }
            scores = {name: affinities[name] * trend**0.3 for name in ("neighbors", "text")}
            scores |= {"own": (had := rows.toarray()), "trend": np.broadcast_to(trend, had.shape)}
            chosen = np.zeros(had.shape, bool)
            for name, count in CANDIDATES.items():
                best = np.argpartition(-scores[name], count, 1)[:, :count]
                row, slot = np.take_along_axis(scores[name], best, 1).nonzero()
                chosen[row, best[row, slot]] = True
            row, item = chosen.nonzero()
            columns = {f"by_{name}": values[row, item] for name, values in affinities.items()}
            parts.append(
                pl.DataFrame({"user": block[row], "item": item.astype(np.int32), **columns})
            )
        return pl.concat(parts)
