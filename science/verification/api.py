"""Forecast verification for Python: `from probworks.science.verification import api as pv`."""

# ruff: noqa: F401
# mypy: implicit-reexport
from .aggregation import Aggregation
from .bins import (
    REGIONS,
    by_intervals,
    by_sets,
    by_time_unit,
    by_time_unit_sets,
    by_value,
    land_sea,
    latitude_bands,
    longitude_bands,
    regions,
)
from .bootstrap import bootstrap_cluster, bootstrap_iid, bootstrap_stationary
from .categorical import (
    accuracy,
    brier,
    correct_negatives,
    csi,
    economic_value,
    ensemble_rps,
    ets,
    f1,
    false_alarm_ratio,
    false_alarms,
    frequency_bias,
    hits,
    hss,
    misses,
    precision,
    recall,
    reliability,
    rps,
    sedi,
    seeps,
)
from .deterministic import (
    acc,
    activity,
    bias,
    error_exceedance,
    forecast_mean,
    mae,
    mse,
    relative_intensity,
    rmse,
    truth_mean,
    vector_rmse,
)
from .engine import Evaluation
from .ensemble import (
    confident,
    covered,
    crps,
    crps_distance,
    ensemble_error_exceedance,
    jaccard_distant,
    opportunism,
    rank_histogram,
    spread,
    unbiased_mean_rmse,
    unbiased_spread_skill,
    wasserstein,
)
from .inference import infer, t_ar2, t_hac, t_iid
from .interpolation import (
    crop,
    custom_step,
    neighbourhood_probability,
    subsample,
    to_grid,
    to_stations_with_height,
    to_truth,
)
from .judging import judge
from .loaders import (
    CustomLoader,
    Newest,
    analysis,
    climatological_ensemble,
    climatology,
    constant,
    forecast,
    persistence,
)
from .metric import Metric, custom_metric
from .results import read_state, write_result, write_state
from .spatial import energy, fss, tiled_energy, tiled_variogram, variogram
from .state import State, add_states
from .stations import Stations
from .transforms import (
    cdf,
    clip_negative,
    custom_transform,
    ensemble_mean,
    ensemble_quantiles,
    exceeds,
    in_bins,
    rename,
    select,
    shift,
    stack_dimensions,
    tiles,
    weibull_probability,
)
from .unreduced import write_statistics
from .weights import area, custom_factor, station_density
