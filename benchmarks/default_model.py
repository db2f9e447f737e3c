"""`rf.models.train` beside boosted trees, each with no options: `make bench-model`."""

import argparse
import os
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn import ensemble, metrics
from sklearn.model_selection import train_test_split

import rowfeed as rf
from benchmarks.files.real_tables import CLASSES, TABLES, TUNED
from benchmarks.harness.measuring import timed
from rowfeed.train.metrics.progress import figure_text

SPLITS = 3
MOST_CATEGORIES = 255  # that the trees take


class Score(NamedTuple):
    """AUC and log loss, or R² and RMSE."""

    score: float
    loss: float
    seconds: float


def split(table, seed):
    """A fifth of the rows is kept from both models until they are scored."""
    rows = table.read().dropna(subset=table.label)
    strata = rows[table.label] if table.task == CLASSES else None
    return train_test_split(rows, test_size=0.2, random_state=seed, stratify=strata)


def scored(table, truth, predicted, classes, seconds):
    if table.task != CLASSES:
        return Score(
            metrics.r2_score(truth, predicted), metrics.root_mean_squared_error(truth, predicted), seconds
        )
    hits = truth.astype(str).to_numpy()[:, None] == np.array([str(name) for name in classes])
    loss = -np.log(predicted[hits].clip(1e-15)).mean()
    return Score(metrics.roc_auc_score(hits, predicted), float(loss), seconds)


def by_trees(table, known, test, seed):
    """They get each time's calendar, and text as categories."""
    rows = pd.concat([known, test]).drop(columns=table.label)
    for name, column in rows.copy().items():
        if pd.api.types.is_datetime64_any_dtype(column):
            for part in ("hour", "day_of_week", "month", "day_of_year"):
                rows[f"{name} {part}"] = getattr(column.dt, part)
            rows[name] = (column - column.min()).dt.total_seconds()
        elif not pd.api.types.is_numeric_dtype(column):
            common = known[name].value_counts().index[:MOST_CATEGORIES]
            rows[name] = column.where(column.isin(common)).astype("category")
    is_classes = table.task == CLASSES
    kind = ensemble.HistGradientBoostingClassifier if is_classes else ensemble.HistGradientBoostingRegressor
    seconds, model = timed(lambda: kind(random_state=seed).fit(rows[: len(known)], known[table.label]))
    predicted = (model.predict_proba if is_classes else model.predict)(rows[len(known) :])
    return scored(table, test[table.label], predicted, getattr(model, "classes_", ()), seconds)


def by_rowfeed(table, known, test, seed):
    """It is told the label and the task. As `rowfeed train` does, it validates on a tenth of its rows."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROWFEED_CACHE"] = folder
        paths = [Path(folder, name) for name in ("known.csv", "test.csv")]
        for rows, path in zip((known, test), paths, strict=True):
            rows.to_csv(path, index=False)

        def trained():
            data = rf.read_csv(paths[0], header=True, label=table.label, task=table.task, standardize=True)
            train, val = data.split(0.9, 0.1, seed=seed)
            return rf.models.train(train, val, seed=seed, verbose=False)[0], train.schema

        seconds, (model, schema) = timed(trained)
        data = rf.read_csv(paths[1], like=schema)
        predicted = rf.predict(model, data, probabilities=table.task == CLASSES).numpy()
    return scored(table, test[table.label], predicted, schema.classes, seconds)


def compared(name):
    """The means over the splits, of rowfeed and of the trees."""
    table = TABLES[name]
    splits = [(*split(table, seed), seed) for seed in range(SPLITS)]
    return [Score(*np.mean([way(table, *one) for one in splits], axis=0)) for way in (by_rowfeed, by_trees)]


def verdict(table, ours, trees):
    tie, limit = (0.002, 0.01) if table.task == CLASSES else (0.005, 0.03)
    lead = ours.score - trees.score
    return "won" if lead > tie else "tied" if lead >= -tie else "lost" if lead >= -limit else "SHORT"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.default_model", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"by default all of: {', '.join(TABLES)}")
    names = parser.parse_args().tables or list(TABLES)
    if unknown := [name for name in names if name not in TABLES]:
        parser.error(f"no such table: {', '.join(unknown)}.")
    warnings.simplefilter("ignore", rf.DataWarning)
    torch.set_num_threads(1)  # as `rowfeed train` does for these tables
    print("| table | rows | score | rowfeed | trees | | loss: rowfeed | trees | seconds: rowfeed | trees |")
    print("| --- | ---: | --- | ---: | ---: | --- | ---: | ---: | ---: | ---: |")
    verdicts = Counter()
    for name in names:
        table, (ours, trees) = TABLES[name], compared(name)
        verdicts[result := verdict(table, ours, trees)] += 1
        cells = [name + " (tuned)" * (name in TUNED), f"{table.read()[table.label].count():,}"]
        cells += ["AUC" if table.task == CLASSES else "R²", f"{ours.score:.3f}", f"{trees.score:.3f}", result]
        cells += [
            figure_text(ours.loss),
            figure_text(trees.loss),
            f"{ours.seconds:.0f}",
            f"{trees.seconds:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(", ".join(f"{count} {result}" for result, count in verdicts.most_common()))


if __name__ == "__main__":
    main()
