"""Small stats, tolerance and feedback files, written without the code under test."""

import netCDF4
import numpy as np

from probworks.science.ensemble.tables import STATISTICS, Table

FILE_ID = "NetCDF:*.nc"
NAN, INF = float("nan"), float("inf")


def _cube(series):
    """Give all three statistics the same value."""
    return np.repeat(np.array(list(series), dtype=float)[..., None], 3, axis=2)


def stats(**variables):
    """`t=[1, 2]` has two steps and no levels; `t=[[1, 2], [3, 4]]` has two levels."""
    rows = {}
    for name, series in variables.items():
        levels = enumerate(series) if np.ndim(series) == 2 else [(-1, series)]
        rows |= {(FILE_ID, name, height): steps for height, steps in levels}
    return Table(list(rows), STATISTICS, _cube(rows.values()))


def tolerances(**variables):
    return Table([(FILE_ID, name) for name in variables], STATISTICS, _cube(variables.values()))


def save(path, table):
    gap, count = "," * (len(table.rows[0]) - 1), table.values.shape[1]
    lines = [
        "time" + gap + "".join(f",{step}" * 3 for step in range(count)),
        "statistic" + gap + ",mean,max,min" * count,
        ",".join(["file_ID", "variable", "height"][: len(gap) + 1]) + ",,," * count,
    ]
    for row, numbers in zip(table.rows, table.values, strict=True):
        cells = ["" if x != x else repr(x) for x in numbers.ravel().tolist()]
        lines.append(",".join([*map(str, row), *cells]))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def reports(count=4, seed=0):
    """Reports with three observations each. Many share a station, as a real network's do."""
    rng = np.random.default_rng(seed)
    return [
        {
            "lat": float(rng.integers(1 + count // 20)),
            "lon": 8.0,
            "statid": f"S{rng.integers(3)}",
            "time_nomi": n,
            "codetype": 141,
            "r_state": 1,
            "varno": rng.integers(2, 4, 3).tolist(),
            "level": [850.0, 300.0, 500.0],
            "obs": [1.0, NAN, 3.0],
            "state": [1, 1, 1],
            "veri_data": [[10.0 * n + 1, 10.0 * n + 2, 10.0 * n + 3]],
        }
        for n in range(count)
    ]


def save_feedback(path, reports, without=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    lengths = [len(report["varno"]) for report in reports]
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        file.n_hdr, file.n_body = len(reports), sum(lengths)
        sizes = {"d_hdr": len(reports), "d_body": sum(lengths), "char": 4}
        for name, size in (sizes | {"d_veri": len(reports[0]["veri_data"])}).items():
            file.createDimension(name, size)
        file.createVariable("l_body", "i4", ("d_hdr",))[:] = lengths
        for name in reports[0].keys() - {without}:
            column = [report[name] for report in reports]
            if name == "statid":
                values, dims = np.array(column, "S4").view("S1").reshape(-1, 4), ("d_hdr", "char")
            elif np.ndim(column[0]):
                values = np.concatenate(column, axis=-1)
                dims = ("d_veri", "d_body")[-values.ndim :]
            else:
                values, dims = np.array(column), ("d_hdr",)
            kind = "i4" if values.dtype.kind == "i" else values.dtype
            file.createVariable(name, kind, dims)[:] = values
    return path
