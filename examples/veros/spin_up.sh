#!/bin/sh
# Runs the channel for 90 days from rest, and leaves the state in start.h5 beside this script.
set -eu
cd "$(dirname "$0")"
veros run channel.py --loglevel warning -s runlen 7776000 -s restart_output_filename start.h5
