//! The two ways to reach a stage: [`local`] in this process, and [`remote`] in a [`worker`].

pub(crate) mod call;
pub(crate) mod channel;
mod load;
pub(crate) mod local;
pub(crate) mod remote;
pub mod worker;
