"""A group-by over records: shuffle daily share prices so that each year lies on one rank.

Run it with `mpiexec -n 4 python examples/shuffle.py`. The data is matplotlib's sample goog.npz.
"""

import numpy as np
from matplotlib.cbook import get_sample_data

import mpjpy


def years(records: np.ndarray) -> np.ndarray:
    return np.asarray(records["date"].astype("datetime64[Y]").astype(int) + 1970)


def shuffle(comm: mpjpy.Comm, records: np.ndarray) -> np.ndarray:
    """Return the date and closing price of all ranks' records in the years that this rank owns."""
    owners = years(records) % comm.size
    # This is a view of two fields out of seven, and only their bytes travel.
    closes = records[["date", "close"]]
    parts = [mpjpy.Indexed(closes, owners == rank) for rank in range(comm.size)]
    return np.concatenate(comm.alltoall(parts))


def summarise(records: np.ndarray) -> list[tuple[int, int, float]]:
    """Return each year with its number of rows and its median closing price."""
    keys = years(records)
    groups = {int(year): records["close"][keys == year] for year in np.unique(keys)}
    return [(year, len(closes), float(np.median(closes))) for year, closes in groups.items()]


def main(comm: mpjpy.Comm) -> None:
    path = str(get_sample_data("goog.npz", asfileobj=False))
    prices = np.load(path)["price_data"] if comm.rank == 0 else None
    summaries = comm.gather(summarise(shuffle(comm, comm.scatter(prices, axis=0))))
    if comm.rank == 0:
        for year, rows, median in sorted(row for summary in summaries for row in summary):
            print(f"{year}: {rows:3} rows, median close {median:.3f}")


if __name__ == "__main__":
    main(mpjpy.world())
