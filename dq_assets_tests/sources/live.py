"""The rows of bronze.t that count."""

from dq_assets.sources.live_rows import read_live_rows


def put(shop, name, lines):
    return shop.write(f"landing/{name}", lines.replace(" / ", "\n") + "\n")


def update(shop, **request):
    return shop.update("bronze.t", **request)["bronze.t"]


def live_rows(shop):
    run, table = shop.on("bronze.t")
    return read_live_rows(run.lake, table, run.lake.state(table.name).checkpoint)


def live(shop, columns="n"):
    """Sorted, as `Shop.rows` gives them."""
    withdrawn, names = set(live_rows(shop).withdrawn.ids.tolist()), columns.split()
    rows = [row for row in shop.rows("bronze.t") if (row.get("_origin_row_id") or row["_row_id"]) not in withdrawn]
    return sorted(tuple(row[name] for name in names) if names[1:] else row[columns] for row in rows)


def live_ids(shop):
    return live(shop, "_row_id")


def steps(shop):
    return [(one.version, one.entered.ids.tolist(), one.left.ids.tolist()) for one in live_rows(shop).snapshots]
