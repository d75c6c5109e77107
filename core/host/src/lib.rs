//! Turns a pipeline file into running stages, and calls them.
//!
//! - [`Host`] lists the stages on offer: the built-in ones, and those of plugin libraries.
//! - [`Pipeline::load`] resolves a file, its `extends`, the environment and the flags, checks the
//!   result, and starts its stages. It refuses any part that lies in a [`Protected`] tree.
//! - [`RunningStage`] has a typed method for each call that a stage can answer. Method names and
//!   JSON do not leave this crate.
//!
//! A built-in stage runs in this process. A library's stage runs in a [`worker`], which is this
//! program started again, so that a crash or an endless loop costs only that stage. The host names
//! no stage, and knows nothing of any archive format or GPU.

mod host;
mod link;
mod offer;
mod pipeline;
mod protected;
mod stage;

pub use self::host::Host;
pub use self::link::worker;
pub use self::offer::Offer;
pub use self::pipeline::{Override, Pipeline, PipelineName, Places, ResolvedStage, Target, schema};
pub use self::protected::{Protected, resolve};
pub use self::stage::RunningStage;
