//! Has a Slurm cluster do the inputs of a batch, as job arrays.
//!
//! A task's result file is the only record that it was done. What Slurm says of it explains a
//! missing result, and silence from the controller means nothing at all. Each array is on disk
//! before it is submitted, so a later submitter takes over the jobs of one that died.
//!
//! [`Cluster`] is the submitter's side, and [`NodeTask`] the node's.

mod array;
mod commands;
mod node;
mod results;
mod state;
mod submitted;
mod submitter;
mod task;

pub use self::commands::check_installed;
pub use self::node::NodeTask;
pub use self::submitter::Cluster;
