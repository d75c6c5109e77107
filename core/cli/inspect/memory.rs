//! Allocations and peak memory.

use hrr_pipe_sdk::{Allocation, text};
use serde_json::json;

use super::calls::Span;
use super::printer::{Printer, Row, or_dash};
use super::totals::Device;
use crate::exit::{Error, Status};

#[derive(clap::Args)]
pub struct Allocations {
    /// Only those of at least this many bytes
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    min_size: u64,
    #[command(flatten)]
    span: Span,
    /// At most this many of each process
    // A row is held until its free is known, so there is always a limit.
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    limit: usize,
}

impl Allocations {
    pub fn list(&self, printer: &Printer<'_>) -> Result<Status, Error> {
        let range = self.span.range()?;
        let wanted = |it: &Allocation| {
            it.size >= self.min_size && range.contains(&it.allocated_seq.unwrap_or(0))
        };
        printer.print(|capture, rows| {
            let analysis = capture.analysis()?;
            let all = analysis.allocations(self.limit.saturating_add(1), wanted)?;
            let _ = all.allocations.iter().take(self.limit).try_for_each(|one| rows.push(one));

            let next = all.allocations.get(self.limit).and_then(|next| next.allocated_seq);
            let more =
                next.map(|seq| format!("  More follow: raise --limit, or go on with --from {seq}"));
            rows.add("next_seq", json!(next), Vec::from_iter(more));
            let totals = format!("  In all: {} made, {} never freed", all.total, all.live_at_end);
            rows.add("total", json!(all.total), vec![String::new(), totals]);
            rows.add("live_at_end", json!(all.live_at_end), Vec::new());
            let peak = |seq| {
                format!("  Peak: {} on all devices, at event {seq}", text::bytes(all.peak_bytes))
            };
            let value = json!({ "bytes": all.peak_bytes, "seq": all.peak_seq });
            rows.add("peak", value, Vec::from_iter(all.peak_seq.map(peak)));
            let devices = Device::all(capture);
            let own = |it: &Device| {
                format!("  Peak: {} on device {}", text::bytes(it.peak_bytes), it.ordinal)
            };
            rows.add(
                "devices",
                json!(devices),
                devices.iter().filter(|_| devices.len() > 1).map(own).collect(),
            );
            rows.notes.extend(analysis.notes());
            Ok(())
        })
    }
}

fn columns([made, freed, base, size, device, memory]: [&str; 6]) -> String {
    format!("{made:>10}  {freed:>10}  {base:<18}  {size:>10}  {device:>6}  {memory}")
}

impl Row for Allocation {
    const KEY: &str = "allocations";

    fn heading() -> Option<String> {
        Some(columns(["Made", "Freed", "Base", "Size", "Device", "Memory"]))
    }

    fn lines(&self) -> Vec<String> {
        let (made, freed) = (or_dash(self.allocated_seq), or_dash(self.freed_seq));
        let size = or_dash((self.size > 0).then(|| text::bytes(self.size)));
        let (base, device) = (self.base.to_string(), self.device.to_string());
        vec![columns([&made, &freed, &base, &size, &device, self.memory.as_str()])]
    }
}
