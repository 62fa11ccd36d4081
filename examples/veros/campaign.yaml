name: veros
builds:
  reference:
    command: veros run channel.py -s restart_input_filename start.h5
  unchanged:
    command: veros run channel.py -s restart_input_filename start.h5
  viscosity-error: # 2e6 m2/s, too large by one part in 1e8
    command: veros run channel.py -s restart_input_filename start.h5 -s A_h 2000000.02
reference: reference
inputs: [channel.py, start.h5]
outputs: [channel.snapshot.nc]
ensemble:
  members: 20
  amplitude: 1e-14
  perturb:
    file: start.h5
    variables: [core/temp, core/salt, core/u, core/v, core/tke, core/eke]
checks:
  ensemble: {}
executor: slurm # or local
