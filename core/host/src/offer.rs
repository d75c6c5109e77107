//! A stage that is on offer.

use std::path::PathBuf;

use hrr_pipe_sdk::Problem;
use hrr_pipe_sdk::wire::StageInfo;

/// A stage that a pipeline may use.
#[derive(Clone, Debug)]
pub struct Offer {
    /// What it says of itself.
    pub info: StageInfo,
    /// Its library. None if it is built in.
    pub library: Option<PathBuf>,
    /// Another library in the same folder has this name too, so neither can be said to come first.
    pub name_clash: Option<Problem>,
}

impl Offer {
    /// `built in`, or `in` and the library's path.
    pub fn location(&self) -> String {
        self.library.as_ref().map_or("built in".into(), |path| format!("in {}", path.display()))
    }
}
