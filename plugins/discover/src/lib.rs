//! Finds the replay tool, and learns what that build can do.
//!
//! `hrr/discover` looks for `hrr-playback` on this machine ([`native`]), where it can also
//! [`build`] one, or in a [`container`] image, under Docker or [`podman`]. Either way it [`probe`]s
//! the build, because playback ignores a flag that it does not know. `any/program` finds any other
//! tool by name.

mod build;
mod container;
mod libraries;
mod native;
mod podman;
mod probe;
mod program;
mod settings;

use hrr_pipe_sdk::{Capture, Case, Checkup, Discover, Playback, Result, Slot, Stage, register};

use crate::settings::Settings;

struct Finder {
    settings: Settings,
    /// The builds probed so far, so that the processes of one archive share the work.
    probed: Vec<Playback>,
}

impl Stage for Finder {
    const NAME: &str = "hrr/discover";
    const ABOUT: &str =
        "Finds hrr-playback and its libraries, on this machine or in a container image";
    const NEEDS: &[&str] = &[Capture::NAME];
    const ENV: &[(&str, &str)] = settings::ENV;
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self { settings, probed: Vec::new() })
    }

    fn doctor(&mut self) -> Vec<Checkup> {
        let mut checkups = match self.find(None) {
            Ok(playback) => self.describe(&playback),
            Err(stop) => vec![Checkup::stopped("playback", &stop)],
        };
        if self.settings.image().is_none() {
            let library_path = match self.probed.first() {
                Some(playback) => playback.library_path.clone(),
                None => libraries::path(None, &self.settings),
            };
            checkups.extend(libraries::checkups(&library_path));
        }
        checkups.push(container::checkup(&self.settings));
        checkups
    }
}

register!(Finder as discover);

impl Discover for Finder {
    fn discover(&mut self, case: &mut Case) -> Result<Playback> {
        self.find(case.slots.need::<Capture>()?.format_version)
    }
}

impl Finder {
    fn find(&mut self, format: Option<u32>) -> Result<Playback> {
        let Some(image) = self.settings.image() else {
            return native::find(&self.settings, format, &mut self.probed);
        };
        if let Some(known) = self.probed.first() {
            return Ok(known.clone());
        }
        container::find(&self.settings, image).inspect(|found| self.probed.push(found.clone()))
    }

    fn describe(&mut self, chosen: &Playback) -> Vec<Checkup> {
        if chosen.container.is_none() {
            // No build reads format 0, so asking for it probes them all.
            let _ = native::find(&self.settings.without_building(), Some(0), &mut self.probed);
        }
        self.probed.iter().map(|playback| probe::checkup(playback, playback == chosen)).collect()
    }
}
