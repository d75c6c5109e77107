//! Markdown with the headings and rows of AMD's analyser, which scripts and agents already read.

use std::fmt::Display;

use hrr_pipe_sdk::{Finding, Outcome, Suspect, text};

use crate::ranks;
use crate::wording::{self, LIST_LIMIT};

pub fn render(f: &Finding) -> String {
    let mut page = Page("# HRR replay finding\n".to_owned());
    summary(&mut page, f);
    let cited = f
        .evidence
        .iter()
        .map(|e| format!("{}: {}", code(format!("{}:{}", e.source, e.line)), code(&e.text)));
    page.section("Evidence", cited);
    diagnosis(&mut page, f);
    let suspects = f.suspects.iter().take(LIST_LIMIT).enumerate();
    page.section("Suspects", suspects.map(|(at, it)| suspect(it, at < wording::DETAILED_SUSPECTS)));
    page.prose("Hazards", wording::hazards(f));
    page.prose("Next steps", &f.next_steps);
    if f.outcome == Outcome::Pass {
        page.rows(
            "Replay result",
            [("D2H", checks(f)), ("Kernels launched", plain(f.kernels_launched))],
        );
    } else {
        fault(&mut page, f);
    }
    archive(&mut page, f);
    page.prose("Replay GPUs", wording::devices(f));
    page.prose("Reproduction", wording::reproduction(f));
    page.prose("Processes", wording::processes(f));
    page.prose("Details", wording::details(f));
    page.section("Sources", wording::limited(f.sources.iter().map(code)));
    page.prose("Notes", &f.notes);
    page.0
}

fn summary(page: &mut Page, f: &Finding) {
    let or_unknown = |name: &Option<String>| code(name.as_deref().unwrap_or("unknown"));
    let upstream = [
        ("Outcome", f.outcome.to_string()),
        ("Fault class", code(&f.fault_class)),
        ("Kernel", or_unknown(&f.kernel_name)),
        ("Kernel family", or_unknown(&f.kernel_family)),
    ];
    let demangled = f.kernel_demangled.as_ref().filter(|_| f.kernel_demangled != f.kernel_name);
    let ours = [
        ("Demangled", demangled.map(code)),
        ("Attribution", f.kernel_attribution.map(|how| how.to_string())),
        ("Verdict", f.summary.as_deref().map(prose)),
        ("Where", ranks::place(f).as_deref().map(prose)),
        ("Ranks", ranks::summary(f).as_deref().map(prose)),
        ("GPU", wording::emulation(f).as_deref().map(prose)),
        ("Owner", f.outcome.is_failure().then(|| f.owner.to_string())),
        ("Matches the workload log", f.matches_workload.map(yes_no)),
        ("Signature", f.signature.as_ref().map(code)),
        ("Process", f.pid.map(|pid| pid.to_string())),
    ];
    let ours = ours.into_iter().filter_map(|(label, value)| Some((label, value?)));
    page.rows("Summary", upstream.into_iter().chain(ours));
}

/// An item with a list under it. All are Markdown already.
fn nested(item: String, under: impl IntoIterator<Item = String>) -> String {
    under.into_iter().fold(item, |item, line| format!("{item}\n  - {line}"))
}

fn diagnosis(page: &mut Page, f: &Finding) {
    let Some(diagnosis) = &f.diagnosis else { return };
    let remarks = wording::diagnosis_remarks(f, diagnosis);
    let steps = diagnosis.history.iter();
    let steps = steps.map(|step| prose(&format!("event {}: {}", step.seq, wording::step(step))));
    let history = nested("**History of that memory**:".to_owned(), steps);
    let items = [format!("**Kind**: {}", code(&diagnosis.kind)), prose(&diagnosis.summary)];
    let items = items.into_iter().chain(remarks.iter().map(|remark| prose(remark)));
    page.section("Diagnosis", items.chain((!diagnosis.history.is_empty()).then_some(history)));
}

fn suspect(suspect: &Suspect, detailed: bool) -> String {
    let arguments = suspect.arguments.iter().map(|argument| {
        let mark = if suspect.argument == Some(argument.index) { "**" } else { "" };
        let type_name = Some(wording::argument_type(argument)).filter(|name| !name.is_empty());
        let type_name = type_name.map(|name| format!(" {}", code(name))).unwrap_or_default();
        let head = format!(
            "{mark}argument {}{mark}{type_name} = {}",
            argument.index,
            code(&argument.value)
        );
        match wording::targets(argument).join("; ") {
            targets if targets.is_empty() => head,
            targets => format!("{head}: {}", prose(&targets)),
        }
    });
    let details = arguments.chain(wording::launch_shape(suspect).map(|shape| prose(&shape)));
    nested(prose(&wording::suspect(suspect)), details.filter(|_| detailed))
}

fn fault(page: &mut Page, f: &Finding) {
    page.rows(
        "Fault details",
        [
            ("Fault address", quoted(&f.fault_address)),
            ("Fault reason", quoted(&f.fault_reason)),
            ("Failing event seq", plain(f.failing_event_seq)),
            ("Failing call index", plain(f.failing_call_index)),
            ("Failing API", quoted(&f.failing_api)),
            ("Kernarg address", quoted(&f.kernarg_address)),
            ("GPU node", quoted(&f.gpu_node)),
            ("Grid / workgroup", format!("{} / {}", quoted(&f.grid), quoted(&f.workgroup))),
        ],
    );
    page.rows(
        "Replay progress at fault",
        [
            ("Kernels launched", plain(f.kernels_launched)),
            ("D2H", checks(f)),
            ("Last progress kernel", quoted(&f.last_progress_kernel)),
            ("Last launch before fault", quoted(&f.last_event_kernel)),
        ],
    );
}

fn archive(page: &mut Page, f: &Finding) {
    let mut names: Vec<_> = f.archive_kernel_names.iter().take(LIST_LIMIT).map(code).collect();
    if let more @ 1.. = f.archive_kernel_names.len() - names.len() {
        names.push(format!("and {more} more"));
    }
    let formats =
        format!("{} / {}", plain(f.archive_format_version), plain(f.reader_format_version));
    page.rows(
        "Archive / capture",
        [
            ("Events", plain(f.archive_events)),
            ("Kernels (archive)", plain(f.archive_kernels)),
            ("Kernel names (archive)", plain((!names.is_empty()).then(|| names.join(", ")))),
            ("Complete", quoted(&f.archive_complete.map(yes_no))),
            ("Archive / reader format", formats),
            ("Capture HIP", quoted(&f.capture_hip_so)),
            ("Capture HIP runtime", quoted(&f.capture_hip_runtime_version)),
            ("Capture comgr", quoted(&f.capture_comgr_version)),
            ("Capture device count", plain(f.capture_device_count)),
            ("Capture GPU arch", quoted(&f.capture_gcn_arch)),
        ],
    );
}

fn checks(f: &Finding) -> String {
    let [pass, fail, attempted] =
        [f.d2h_pass, f.d2h_fail, f.d2h_attempted].map(Option::unwrap_or_default);
    format!("pass={pass} fail={fail} attempted={attempted}")
}

pub struct Page(pub String);

impl Page {
    /// A list of items that are Markdown already. With none, there is no section.
    pub fn section(&mut self, title: &str, items: impl IntoIterator<Item = String>) {
        for (at, item) in items.into_iter().enumerate() {
            if at == 0 {
                self.0 += &format!("\n## {title}\n");
            }
            self.0 += &format!("- {item}\n");
        }
    }

    fn rows<'a>(&mut self, title: &str, rows: impl IntoIterator<Item = (&'a str, String)>) {
        self.section(title, rows.into_iter().map(|(label, value)| format!("**{label}**: {value}")));
    }

    fn prose(&mut self, title: &str, items: impl IntoIterator<Item = impl AsRef<str>>) {
        self.section(title, items.into_iter().map(|item| prose(item.as_ref())));
    }
}

fn yes_no(yes: bool) -> String {
    if yes { "yes" } else { "no" }.to_owned()
}

fn plain(value: Option<impl Display>) -> String {
    value.map_or("n/a".to_owned(), |value| value.to_string())
}

fn quoted(value: &Option<impl Display>) -> String {
    plain(value.as_ref().map(code))
}

/// A code span that its text cannot leave.
pub fn code(value: impl Display) -> String {
    match text::escape(&value.to_string().replace('\\', r"\x5c").replace('`', r"\x60")) {
        empty if empty.is_empty() => "` `".to_owned(),
        escaped => format!("`{escaped}`"),
    }
}

/// A sentence whose backticks mark literal text. A backtick from a log can shift which parts those
/// are, but every part ends up either in a code span or escaped.
pub fn prose(sentence: &str) -> String {
    let parts: Vec<_> = sentence.trim().split('`').collect();
    let mut page = String::new();
    for (at, part) in parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
        if at % 2 == 0 || at == parts.len() - 1 {
            inert(part, &mut page);
            continue;
        }
        // Touching spans would read as one longer fence.
        if page.ends_with('`') {
            page.push(' ');
        }
        page += &code(part);
    }
    page
}

fn inert(words: &str, page: &mut String) {
    let characters: Vec<_> = text::escape(words).chars().collect();
    for (at, &character) in characters.iter().enumerate() {
        let in_word = |at: Option<usize>| {
            at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric())
        };
        let is_markup = match character {
            '_' => !(in_word(at.checked_sub(1)) && in_word(Some(at + 1))),
            '#' | '-' | '+' | '=' => page.trim().is_empty(),
            other => r"\<>[]*~&$".contains(other),
        };
        if is_markup {
            page.push('\\');
        }
        page.push(character);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_keeps_our_code_spans_and_searchable_words() {
        let note = "HSA_STATUS_ERROR_EXCEPTION in `f<int>(char*)`: use `--no-sync`.";
        assert_eq!(prose(note), note);
    }

    #[test]
    fn foreign_text_cannot_become_markup() {
        assert_eq!(code("a`b\n# c\\"), r"`a\x60b\x0a# c\x5c`");
        assert_eq!(prose("in `k` <img src=x> [a](b) `"), r"in `k` \<img src=x\> \[a\](b) ");
        assert_eq!(prose("# _a_ `x``<b>` `<i>"), r"\# \_a\_ `x` `<b>` \<i\>");
    }
}
