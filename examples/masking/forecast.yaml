model: kriging:Kriging
arguments: {training: train.nc, members: 8}
data: test.nc
mode: global_forecast_range
fields:
  # name, [dynamic], levels, tokens, token size, [largest share that BERT hides]
  - [h, [1], [1, 2], [3, 4, 4], [2, 3, 3], [0.5]]
options:
  cur_date: [2000, 1, 1, 12]
  num_steps: 6
  forecast_num_tokens: 1
  token_overlap: [1, 1]
