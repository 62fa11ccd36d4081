#!/bin/sh
# Hourly output of the demo model: a spin-up, 20 days to learn from, and the next 10 to test on.
set -eu
cd "$(dirname "$0")"
rm -f init.nc
run() {
    python -m probworks.science.demo --outputs "$2" --every 4 --write float32 >/dev/null
    cp out.nc init.nc
    mv out.nc "$1.nc"
}
run spin_up 48
run train 480
run test 240
rm init.nc spin_up.nc
