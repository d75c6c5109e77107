//! A call to a stage, as a method name and bytes.

use std::time::Duration;

/// How long an external stage may take over one call, unless its pipeline says otherwise.
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);

/// The way to one running stage.
pub trait Link: Send {
    /// The reply, or the error as the stage encoded it.
    fn call(&mut self, method: &str, data: &[u8]) -> Result<Vec<u8>, String>;

    /// The start of what the stage has printed to stdout, which it should not.
    fn stray_output(&self) -> Option<&str> {
        None
    }
}
