#!/bin/sh
# A job script that starts a program with its ranks placed. Give the size to sbatch:
#
#   sbatch --nodes 4 --ntasks-per-node 32 job.sh TRAFFIC ./myapp ARGUMENT...
#
# TRAFFIC is a stored profile or a file.
set -eu

traffic=$1
shift
exec rankwise run --traffic "$traffic" -- "$@"
