//! The stored GPU code, listed or copied out.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hrr_pipe_analysis::code;
use hrr_pipe_archive::{Stored, tree_of};
use hrr_pipe_gpu_code::{Format, Image, KernelFilter, KernelInfo, demangle};
use hrr_pipe_runner::files::Protected;
use hrr_pipe_sdk::{Unpack, text};
use serde::Serialize;

use super::printer::{Printer, Row, or_dash, readable};
use crate::exit::{Error, Status};

#[derive(clap::Args)]
pub struct CodeObjects {
    /// Show kernels too: all, or only those whose name holds this text, and only their files
    #[arg(long, value_name = "TEXT", num_args = 0..=1, default_missing_value = "")]
    kernel: Option<String>,
    /// Copy the listed files into this folder, which must be outside the archive
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
}

#[derive(Serialize)]
struct File {
    hash: String,
    path: String,
    bytes: Option<u64>,
    format: Option<Format>,
    images: Vec<Image>,
    error: Option<String>,
    extracted: Option<String>,
    #[serde(skip)]
    shows_kernels: bool,
}

impl CodeObjects {
    pub fn list(&self, printer: &Printer<'_>) -> Result<Status, Error> {
        let mut protected = Protected::default();
        protected.extend(tree_of(printer.archive.path()));
        self.extract.iter().try_for_each(|folder| refuse_inside(&protected, folder))?;
        let mut names = KernelFilter::holding(self.kernel.as_deref());
        let mut copied = Ok(());
        let status = printer.print(|capture, rows| {
            for stored in code::list(&capture.process)? {
                let Some(mut file) = self.describe(&stored, &mut names) else { continue };
                if let (Some(folder), Ok(bytes), Ok(())) = (&self.extract, stored.open(), &copied) {
                    let is_bundle = file.format.is_some_and(|format| format != Format::Elf);
                    let name =
                        format!("{}.{}", file.hash, if is_bundle { "bundle" } else { "hsaco" });
                    let path = folder.join(capture.process.name()).join(name);
                    copied = refuse_inside(&protected, &path).and_then(|()| copy(bytes, &path));
                    file.extracted = copied.is_ok().then(|| path.display().to_string());
                }
                if rows.push(&file).is_break() {
                    break;
                }
            }
            Ok(())
        });
        copied.and(status)
    }

    /// `None` if it has no kernel that was asked for.
    fn describe(&self, stored: &Stored, names: &mut KernelFilter) -> Option<File> {
        let (format, mut images, error) = match code::read(stored) {
            Ok(object) => (Some(object.format), object.images, None),
            Err(error) => (None, Vec::new(), Some(error.to_string())),
        };
        if self.kernel.as_ref().is_some_and(|text| !text.is_empty()) {
            images
                .iter_mut()
                .for_each(|it| it.kernels.retain(|kernel| names.accepts(&kernel.symbol)));
            // What cannot be read may hold the kernel.
            let may_hold = |image: &Image| !image.kernels.is_empty() || image.unreadable.is_some();
            (error.is_some() || images.iter().any(may_hold)).then_some(())?;
        }
        Some(File {
            hash: stored.hash.to_string(),
            path: Unpack::original(&stored.path).display().to_string(),
            bytes: stored.open().ok().and_then(|file| Some(file.metadata().ok()?.len())),
            format,
            images,
            error,
            extracted: None,
            shows_kernels: self.kernel.is_some(),
        })
    }
}

fn refuse_inside(protected: &Protected, path: &Path) -> Result<(), Error> {
    let Some(tree) = protected.holding(path) else { return Ok(()) };
    let (path, tree) = (path.display(), tree.display());
    Err(Error::failed(format!("{path} lies in the archive {tree}; extract to a folder outside it")))
}

/// Whole or not at all, and as private as a capture.
fn copy(mut from: fs::File, to: &Path) -> Result<(), Error> {
    let folder = to.parent().unwrap_or(to);
    let copied = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut from, draft.as_file_mut())?;
        Ok(draft.persist(to)?)
    });
    copied.map(drop).map_err(|error| {
        Error::failed(format!("cannot write {}: {error}; extract somewhere else", to.display()))
    })
}

fn columns([hash, size, format, kernels, targets]: [&str; 5]) -> String {
    format!("  {hash:<32}  {size:>10}  {format:<10}  {kernels:>7}  {targets}")
}

impl Row for File {
    const KEY: &str = "code_objects";

    fn heading() -> Option<String> {
        Some(columns(["Hash", "Size", "Format", "Kernels", "Targets"]))
    }

    fn lines(&self) -> Vec<String> {
        let format = match self.format {
            Some(Format::Elf) => "ELF",
            Some(Format::Bundle) => "bundle",
            Some(Format::CompressedBundle) => "compressed",
            None => "-",
        };
        let size = or_dash(self.bytes.map(text::bytes));
        let kernels = or_dash(self.images.iter().map(|image| image.kernels.len()).max());
        let targets: Vec<_> = self.images.iter().map(|it| or_dash(it.target.as_ref())).collect();
        let mut lines = vec![columns([&self.hash, &size, format, &kernels, &targets.join(", ")])];
        lines.extend(self.error.iter().map(|error| format!("      {error}")));
        for (image, target) in self.images.iter().zip(&targets) {
            lines.extend(
                image.unreadable.iter().map(|why| format!("      {target}: unreadable: {why}")),
            );
            let kernels = image.kernels.iter().filter(|_| self.shows_kernels);
            lines.extend(kernels.map(|kernel| format!("      {target:<14} {}", usage(kernel))));
        }
        lines.extend(self.extracted.iter().map(|path| format!("      copied to {path}")));
        lines
    }
}

fn usage(kernel: &KernelInfo) -> String {
    let KernelInfo { symbol, vgprs, sgprs, .. } = kernel;
    let [scratch, shared] =
        [kernel.scratch_bytes, kernel.shared_bytes].map(|n| text::bytes(n.into()));
    let more = if kernel.dynamic_stack { "+" } else { " " };
    let name = readable(symbol, demangle(symbol).as_deref());
    format!(
        "{vgprs:>3} VGPRs {sgprs:>3} SGPRs {scratch:>9}{more}scratch {shared:>9} shared  {name}"
    )
}
