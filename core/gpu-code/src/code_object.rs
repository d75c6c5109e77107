//! What a file of GPU code holds.

use serde::Serialize;

use crate::KernelInfo;

/// One file of GPU code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CodeObject {
    /// How its images are packed.
    pub format: Format,
    /// One for each target, in the order of the file.
    pub images: Vec<Image>,
}

/// How a file packs its images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// A single image.
    Elf,
    /// An offload bundle.
    Bundle,
    /// An offload bundle behind a `CCOB` header.
    CompressedBundle,
}

/// The code for one target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Image {
    /// Such as `gfx90a:xnack-`. `None` in a lone image older than code object version 4.
    pub target: Option<String>,
    /// Empty if it is unreadable.
    pub kernels: Vec<KernelInfo>,
    /// Why nothing but the target is known.
    pub unreadable: Option<String>,
}

impl CodeObject {
    /// What it was built for, such as `gfx942` and `gfx90a:xnack-`.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.images.iter().filter_map(|image| image.target.as_deref())
    }

    /// A kernel as built for an architecture, whose features after `:` are ignored. Without such a
    /// build, any other: the arguments are the same in all, though the registers are not.
    pub fn kernel(&self, symbol: &str, architecture: Option<&str>) -> Option<&KernelInfo> {
        let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
        let wanted = architecture.map(processor);
        let fitting = self.images.iter().filter(|i| i.target.as_deref().map(processor) == wanted);
        let mut kernels = fitting.chain(&self.images).flat_map(|image| &image.kernels);
        kernels.find(|kernel| kernel.symbol == symbol)
    }
}

fn processor(target: &str) -> &str {
    target.split_once(':').map_or(target, |(processor, _)| processor)
}

/// The end of `amdgcn-amd-amdhsa--gfx942`. A processor's name may hold dashes, and old compilers
/// leave out the empty field before it.
pub(crate) fn target_in(id: &str) -> &str {
    id.split_once("-amdhsa-").map_or(id, |(_, target)| target.trim_start_matches('-'))
}
