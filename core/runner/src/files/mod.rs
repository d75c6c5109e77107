//! Where a run may write, and how.

mod basic;
mod destination;
mod work_dir;

pub use hrr_pipe_host::{Protected, resolve};

pub(crate) use self::basic::{create_private, open_regular};
pub use self::basic::{
    fresh_folder, lock, make_private, plain_name, refuse_inside, replace, replace_with, stamp,
};
pub use self::destination::Destination;
pub use self::work_dir::WorkDir;
