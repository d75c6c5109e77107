//! `hrr-pipe clean`: the only thing that ever removes a stored run.

use std::time::{Duration, SystemTime};

use hrr_pipe_runner::clean;
use hrr_pipe_runner::files::Protected;
use hrr_pipe_sdk::text;
use jiff::{Span, SpanRelativeTo};

use crate::exit::{Error, Status};
use crate::{console, setup, triage};

#[derive(clap::Args)]
pub struct Clean {
    /// Remove what was last written longer ago than this, such as 30d, 12h or 2w
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Duration,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Clean {
    pub fn run(self) -> Result<Status, Error> {
        let work_dir = setup::work_dir(&Protected::default())?;
        let folder = work_dir.path().map_err(Error::failed)?;
        let limit =
            SystemTime::now().checked_sub(self.older_than).unwrap_or(SystemTime::UNIX_EPOCH);
        let old = clean::older_than(folder, triage::FILES, limit).map_err(|error| {
            Error::failed(format!("cannot list the work directory {}: {error}", folder.display()))
        })?;
        let (mut count, mut bytes, mut lines) = (0, 0, Vec::new());
        for one in old {
            let (path, size) = (one.path.display().to_string(), one.bytes);
            match if self.dry_run { Ok(()) } else { one.remove() } {
                Ok(()) => {
                    count += 1;
                    bytes += size;
                    console::print_listing(&(text::escape(&path) + "\n"))?;
                }
                Err(error) => lines.push(format!("cannot remove {path}: {error}")),
            }
        }
        console::say(&format!(
            "hrr-pipe: {} {} ({}) from {}",
            if self.dry_run { "would remove" } else { "removed" },
            text::counted(count, "item", "items"),
            text::bytes(bytes),
            folder.display()
        ));
        if lines.is_empty() { Ok(Status::OK) } else { Err(Error { status: Status::FAILED, lines }) }
    }
}

/// A bare number counts days, the reading that removes least.
fn parse_age(text: &str) -> Result<Duration, String> {
    let unit = if text.bytes().all(|byte| byte.is_ascii_digit()) { "d" } else { "" };
    let span = format!("{text}{unit}").parse::<Span>().ok();
    let age = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    age.and_then(|age| age.try_into().ok())
        .ok_or_else(|| "write a number with s, m, h, d or w, such as 30d".to_owned())
}
