forecast: results/idkriging/forecast.nc
baseline: results/idpersistence/forecast.nc
truth: results/idkriging/truth.nc
metrics: [rmse]
output: results/scores.nc
