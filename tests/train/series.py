"""Daily sales of three shops of very different sizes, which rise at weekends and with a promotion."""

from datetime import date, timedelta

import numpy as np

import rowfeed as rf

SIZES = {"a": 5, "b": 100, "c": 3000}


def day(number):
    return str(date(2024, 1, 1) + timedelta(number))


def write_sales(path, days=200, blank_days=0):
    """The last `blank_days` have no labels yet."""
    random, lines = np.random.default_rng(0), ["shop,day,promo,sales,returns,busy,mood,open"]
    for shop, size in SIZES.items():
        for number in range(days + blank_days):
            promo, is_weekend = int(random.random() < 0.15), number % 7 > 4
            sales = size * (1 + number / 200 + 0.4 * is_weekend + 0.5 * promo + 0.02 * random.normal())
            mood = "high" if promo else "fair" if is_weekend else "low"
            labels = f"{sales:.2f},{number % 3 + random.random():.2f},{promo},{mood},{int(not is_weekend)}"
            lines.append(f"{shop},{day(number)},{promo},{labels if number < days else ',,,,'}")
    path.write_text("\n".join(lines) + "\n")
    return path


def sales_windows(path, label="sales", *, known="promo", future=3, **options):
    rows = rf.read_csv(path, label=label, features=["shop", "promo"], **options)
    return rows.windows(past=14, future=future, series="shop", time="day", known=known)
