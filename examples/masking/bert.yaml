model: kriging:Kriging
data: test.nc
mode: BERT
fields:
  - [h, [1], [1, 2], [3, 4, 4], [2, 3, 3], [0.5]]
options:
  years_test: [2000]
  num_samples_validate: 8
  fields[0][2]: [1]
