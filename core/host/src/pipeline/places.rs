//! How a pipeline is named, and where it and its plugins are looked for.

use std::path::{Path, PathBuf};

/// Which pipeline to load.
#[derive(Clone, Debug)]
pub enum PipelineName {
    /// A path or a name that the user typed.
    Typed(PathBuf),
    /// A name that a command implies, which is never looked for in the current directory.
    Implied(&'static str),
}

impl PipelineName {
    /// What the user typed, if anything, or else the command's default.
    pub fn typed_or(typed: Option<PathBuf>, implied: &'static str) -> Self {
        typed.map_or(Self::Implied(implied), Self::Typed)
    }

    /// The path or the name.
    pub fn as_path(&self) -> &Path {
        match self {
            Self::Typed(path) => path,
            Self::Implied(name) => Path::new(name),
        }
    }
}

/// Where pipelines and plugins are looked for, besides the paths that a user or a file names.
#[derive(Clone, Debug, Default)]
pub struct Places {
    /// Folders of pipeline files, first to last.
    pub pipeline_dirs: Vec<PathBuf>,
    /// `(name, text)` of the pipelines in the binary. They come last.
    pub embedded: &'static [(&'static str, &'static str)],
    /// Folders of plugin libraries. They come after a pipeline's own.
    pub plugin_dirs: Vec<PathBuf>,
}
