#!/bin/sh
# sbatch slurm.sh job.env
# The first two tasks become pservers, and the rest trainers.
#SBATCH --ntasks=4
#SBATCH --requeue
exec srun --kill-on-bad-exit sounder run --config "$1" --pservers 2
