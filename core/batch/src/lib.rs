//! Batches of hrr-pipe runs, on one machine or through Slurm.
