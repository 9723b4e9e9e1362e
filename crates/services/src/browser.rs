//! Chromium, and Playwright to drive it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cache::fetched;
use crate::install;
use crate::node::{npm_install, with_node};
use crate::process::Scratch;

/// It still runs on Node 18, which Debian 12 has.
const PLAYWRIGHT: &str = "playwright-core@1.58.2";

/// An installed browser, and its driver.
pub struct Browser {
    chromium: PathBuf,
    playwright: PathBuf,
}

impl Browser {
    /// Finds them, and installs what is missing.
    pub fn fetch() -> Result<Self> {
        let folder = fetched(&PLAYWRIGHT.replace('@', "-"), |folder| npm_install(PLAYWRIGHT, folder))?;
        Ok(Self { chromium: chromium()?, playwright: folder.join("node_modules/playwright-core") })
    }

    /// Runs Node to its end, with their paths in `CHROMIUM` and `PLAYWRIGHT`. Whatever it starts ends with it.
    pub fn run_node(&self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Result<String> {
        let mut node = with_node("node")?;
        Scratch::run(prepare(node.env("CHROMIUM", &self.chromium).env("PLAYWRIGHT", &self.playwright)), b"")
    }
}

/// conda-forge has none, and it needs too many of the system's libraries to be merely unpacked.
fn chromium() -> Result<PathBuf> {
    install::on_path_or_from_apt(&["chromium", "google-chrome", "chromium-browser"], "chromium")
}
