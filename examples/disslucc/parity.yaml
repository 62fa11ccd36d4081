# disslucc against TerraME's result for LuccME's lab01 with maxDifference 1643. See README.md.
source:
  folder: data # or wherever --folder says

defaults:
  case: lab01
  golden: terrame_lab01_md1643_2014.csv.gz
  inputs: [csAC.zip, demand_lab1.csv]
  function: model.py:simulate
  output: result.csv
  keys: [year, row, col]
  max_abs_error: 1e-6 # the rasters are float32
  # With TerraME's Lua script pinned as `script`, these would be checked as `parameters`.
  options:
    potential:
      f:
        const: 0.7392
        betas:
          assentamen: -0.2193
          uc_us: 0.1754
          uc_pi: 0.09708
          ti: 0.1207
          dist_riobr: 2.388e-7
          fertilidad: -0.1313
      d:
        const: 0.267
        betas:
          rodovias: -9.922e-7
          assentamen: 0.2294
          uc_us: -0.09867
          dist_riobr: -3.216e-7
          fertilidad: 0.1281
      outros: {const: 0.0, betas: {}}
    static: {f: -1, d: -1, outros: 1}
    no_data: outros
    complement: f
    cell_area: 25.0
    max_difference: 1643.0
    cell_correction: false

scenarios:
  md1643: {}
  cell_correction: # disslucc's default, a step that TerraME never takes
    options: {cell_correction: true}
    expect: differs
    bounds: {max_abs_error: 0.028, mae: 0.0036}
  wrong_variant: # shows that the criterion can fail
    wrong: {max_difference: 5000.0}
    expect: fails

catalogue:
  lab01:
    components: [precomputed demand, linear potential, CLUE-like allocation]
