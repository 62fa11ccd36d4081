name: kriging
builds:
  persistence: {}
  kriging:
    resources: {time: "00:10:00"}
reference: persistence
checks:
  evaluate:
    model: {persistence: persistence, kriging: "kriging:Kriging"}
    data: test.nc
    mode: global_forecast_range
    fields:
      - [h, [1], [1, 2], [3, 4, 4], [2, 3, 3], [0.5]]
    options: {cur_date: [2000, 1, 1, 12], num_steps: 6, forecast_num_tokens: 1}
    per_task: 3
    margin: -0.2    # the RMSE of every level must be at least 20% below the reference's
