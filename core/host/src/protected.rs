//! The trees that belong to an input, which may come from anyone.

use std::path::{Component, Path, PathBuf};

/// The trees of an input. Nothing is written there, and nothing from there is run.
#[derive(Clone, Debug, Default)]
pub struct Protected(Vec<PathBuf>);

impl Protected {
    /// Adds trees, whose paths are resolved already.
    pub fn extend(&mut self, trees: impl IntoIterator<Item = impl AsRef<Path>>) {
        self.0.extend(trees.into_iter().map(|tree| tree.as_ref().to_owned()));
    }

    /// The tree that holds `path`, which need not exist.
    pub fn holding(&self, path: &Path) -> Option<&Path> {
        // A link that lies in a tree is part of it, wherever it leads.
        let link = path.parent().zip(path.file_name()).map(|(dir, name)| resolve(dir).join(name));
        let places = [Some(resolve(path)), link];
        let holds = |tree: &&Path| places.iter().flatten().any(|place| place.starts_with(tree));
        self.0.iter().map(PathBuf::as_path).find(holds)
    }
}

/// The absolute form of a path, with the links in its existing part followed.
pub fn resolve(path: &Path) -> PathBuf {
    let mut resolved = std::env::current_dir().unwrap_or_default();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_and_dots_do_not_hide_a_path_inside_the_archive() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        fs::create_dir(home.join("a.hrr")).unwrap();
        symlink(home.join("a.hrr"), home.join("link")).unwrap();
        symlink(home.join("outside.toml"), home.join("a.hrr/leads-out")).unwrap();
        let protected = Protected(vec![home.join("a.hrr")]);
        for inside in ["link/new/f", "new/../a.hrr/f", "new/../link/f", "a.hrr/leads-out"] {
            assert!(protected.holding(&home.join(inside)).is_some(), "{inside}");
        }
        for outside in ["a.hrr2/f", "link/../f"] {
            assert!(protected.holding(&home.join(outside)).is_none(), "{outside}");
        }
    }
}
