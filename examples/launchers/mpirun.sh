#!/bin/sh
# mpirun.sh job.env HOST,HOST
# Two ranks on each host. Those on the first become pservers, and the rest trainers.
exec mpirun --host "$2" --map-by ppr:2:node --oversubscribe --bind-to none \
    "$(command -v sounder)" run --config "$1" --pservers 2 --node-ips "$2"
