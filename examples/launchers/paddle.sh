#!/bin/sh
# paddle.sh job.env
# Paddle's launcher starts sounder in place of a training script, and its variables place each one.
exec python3 -m paddle.distributed.launch --server_num 2 --trainer_num 2 \
    "$(command -v sounder)" run --config "$1" --mode async
