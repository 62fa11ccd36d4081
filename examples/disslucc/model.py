"""LuccME's first laboratory, 2008 to 2014, run with disslucc."""

import csv
from importlib.metadata import version

import disslucc
import geopandas
import numpy as np
from dissmodel.core import Environment
from dissmodel.geo.raster.backend import RasterBackend

YEARS = range(2008, 2015)


def _raster(cells, fields):
    """Put each cell at its own row and column, so that nothing is resampled."""
    place = cells["row"].to_numpy(int), cells["col"].to_numpy(int)
    raster = RasterBackend(shape=tuple(int(axis.max()) + 1 for axis in place))
    for name, values in {"mask": 1, **{field: cells[field] for field in fields}}.items():
        grid = np.zeros(raster.shape, np.float32)
        grid[place] = values
        raster.set(name, grid)
    return raster, place


def simulate(parameters, references):
    """Write the last year's deforested fraction, and return the iterations of each year."""
    potentials, static = parameters["potential"], parameters["static"]
    classes = list(potentials)
    cells = geopandas.read_file(references / "csAC.zip")
    drivers = {driver for terms in potentials.values() for driver in terms["betas"]}
    raster, place = _raster(cells, [*classes, *drivers])
    with (references / "demand_lab1.csv").open() as file:
        hectares = [[float(year[name]) for name in classes] for year in csv.DictReader(file)]

    clock = Environment(end_time=len(YEARS) - 1)
    demand = disslucc.DemandPreComputedValues(annual_demand=hectares, land_use_types=classes)
    shared = {"backend": raster, "demand": demand, "land_use_types": classes}
    potential = disslucc.PotentialLinearRegression(
        **shared,
        land_use_no_data=parameters["no_data"],
        potential_data=[[disslucc.RegressionSpec(**terms) for terms in potentials.values()]],
    )
    unit_range = {"min_value": 0, "max_value": 1, "min_change": 0, "max_change": 1}
    allocation = disslucc.AllocationClueLike(
        **shared,
        potential=potential,
        static=static,
        complementar_lu=parameters["complement"],
        cell_area=parameters["cell_area"],
        allocation_data=[disslucc.AllocationSpec(static=static[c], **unit_range) for c in classes],
        max_difference=parameters["max_difference"],
        cell_correction=parameters["cell_correction"],
    )
    clock.run()

    result = cells[["row", "col"]].assign(
        year=YEARS[-1], d_out=raster.get("d")[place].astype(float)
    )
    result.to_csv("result.csv", index=False)
    return {
        "series": {"iterations": dict(zip(YEARS, allocation.iterations_per_step, strict=True))},
        "versions": {name: version(name) for name in ("disslucc", "dissmodel")},
    }
