//! Shows `tracing` events on stderr.

use std::fmt::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::console::say;

/// Shows warnings, or more as `-v` or `RUST_LOG` asks.
pub fn start(verbosity: u8) {
    let level = [Level::WARN, Level::INFO, Level::DEBUG].get(usize::from(verbosity));
    let from_flags = Targets::new().with_default(*level.unwrap_or(&Level::TRACE));
    let asked = std::env::var("RUST_LOG").ok().filter(|text| verbosity == 0 && !text.is_empty());
    let filter = match asked.map(|text| text.parse()) {
        Some(Ok(targets)) => targets,
        Some(Err(error)) => {
            say(&format!("warning: RUST_LOG is ignored: {error}; try RUST_LOG=debug"));
            from_flags
        }
        None => from_flags,
    };
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Lines).with(filter),
    );
}

/// Shows each event as one line, through [`say`].
struct Lines;

impl<S: tracing::Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut line = match *event.metadata().level() {
            Level::WARN => "warning:".to_owned(),
            level => level.as_str().to_lowercase() + ":",
        };
        event.record(&mut |field: &tracing::field::Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        say(&line);
    }
}
