//! Finds the programs that fetching needs, and installs missing ones with the package manager at hand.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::cache::fetched;
use crate::process::Scratch;

/// A major and a minor version.
pub(crate) type Version = (u32, u32);

/// A program of which any recent version will do.
pub(crate) struct Tool {
    pub(crate) program: &'static str,
    pub(crate) version_argument: &'static str,
    pub(crate) oldest: Version,
    pub(crate) conda_package: &'static str,
    pub(crate) apt_package: &'static str,
}

impl Tool {
    /// The program on `PATH` if it is recent enough, or else one that we install.
    pub(crate) fn find_or_install(&self) -> Result<PathBuf> {
        self.find_or_install_with(|folder| conda_install(self.conda_package, folder))
    }

    /// The same, where `install` puts the program in `env/bin` under a folder of the cache.
    pub(crate) fn find_or_install_with(&self, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        if let Some(found) = self.on_path() {
            return Ok(found);
        }
        let Self { program, oldest: (major, minor), conda_package, apt_package, .. } = self;
        // apt comes last, as it needs root and changes the system.
        let into_cache = match fetched(&conda_package.replace('=', "-"), install) {
            Ok(folder) => return Ok(folder.join("env/bin").join(program)),
            Err(error) => error,
        };
        let from_apt = match apt_install(apt_package).and_then(|()| self.on_path().context("its version is too old")) {
            Ok(installed) => return Ok(installed),
            Err(error) => error,
        };
        bail!(
            "{program} {major}.{minor} or later is needed: put it on PATH, or put micromamba there to have it installed\n\
             {into_cache:#}\ncannot install {apt_package} with apt: {from_apt:#}"
        )
    }

    fn on_path(&self) -> Option<PathBuf> {
        on_path(self.program).find(|program| version(program, self.version_argument) >= Some(self.oldest))
    }
}

/// Installs a package of conda-forge, such as `jq=1.8.2`, so that its programs are in `env/bin` under `folder`.
pub(crate) fn conda_install(package: &str, folder: &Path) -> Result<()> {
    let conda = ["micromamba", "mamba", "conda"].into_iter().flat_map(on_path).next();
    let mut create = Command::new(conda.context("none of micromamba, mamba and conda is on PATH")?);
    create.args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    run(create.arg(folder.join("env")).arg(package))
}

/// Unpacks a Debian package into `folder`, which needs no root and starts no daemon.
pub(crate) fn apt_unpack(package: &str, folder: &Path) -> Result<()> {
    let downloads = Scratch::new()?;
    let mut download = Command::new("apt-get");
    download.args(["download", package]).current_dir(downloads.path());
    // A new machine has no package lists yet.
    run(&download).or_else(|error| apt_as_root(&["update"]).or(Err(error)).and_then(|()| run(&download)))?;
    let archive = fs::read_dir(downloads.path())?.next().context("apt-get downloaded nothing")??;
    run(Command::new("dpkg").arg("--extract").arg(archive.path()).arg(folder))
}

/// The first of `programs` that is on `PATH`, after installing `package` if none is.
pub(crate) fn on_path_or_from_apt(programs: &[&str], package: &str) -> Result<PathBuf> {
    let find = || programs.iter().copied().flat_map(on_path).next();
    let needed = format!("{} is needed on PATH", programs.join(" or "));
    if find().is_none() {
        apt_install(package).with_context(|| format!("{needed}, and apt cannot install {package}"))?;
    }
    find().context(needed)
}

pub(crate) fn apt_install(package: &str) -> Result<()> {
    apt_as_root(&["update"])?;
    apt_as_root(&["install", "--yes", "--no-install-recommends", package])
}

/// Not tied to our life as other children are: a killed dpkg leaves the system half configured.
fn apt_as_root(arguments: &[&str]) -> Result<()> {
    let apt = on_path("apt-get").next().context("apt-get is not on PATH")?;
    let is_root = Command::new("id").arg("-u").output()?.stdout == b"0\n";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    if !is_root {
        command.args(["--non-interactive", "env"]);
    }
    command.arg("DEBIAN_FRONTEND=noninteractive").arg(apt).args(["-o", "DPkg::Lock::Timeout=300"]).args(arguments);
    let output = command.stdin(Stdio::null()).output().context("apt-get needs root or sudo")?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

pub(crate) fn run(command: &Command) -> Result<()> {
    Scratch::run(command, b"").map(drop)
}

/// The version that a program reports, if it runs at all.
pub(crate) fn version(program: impl AsRef<OsStr>, argument: &str) -> Option<Version> {
    let output = Command::new(program).arg(argument).stdin(Stdio::null()).output().ok()?;
    parse_version(&String::from_utf8_lossy(&output.stdout))
}

fn parse_version(banner: &str) -> Option<Version> {
    // Not simply the first digit: Maven's banner starts with a colour code, even in a pipe.
    let mut words = banner.split([' ', '-']).map(|word| word.trim_start_matches("go"));
    let word = words.find(|word| word.starts_with(|first: char| first.is_ascii_digit()))?;
    let mut numbers = word.split(|character: char| !character.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or(0)))
}

pub(crate) fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().map(move |folder| folder.join(program)).filter(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_from_each_programs_banner() {
        assert_eq!(parse_version("jq-1.7.1\n"), Some((1, 7)));
        assert_eq!(parse_version("go version go1.26.8 linux/amd64\n"), Some((1, 26)));
        assert_eq!(parse_version("javac 25\n"), Some((25, 0)));
        assert_eq!(parse_version("etcd Version: 3.4.23\nGit SHA: 1\n"), Some((3, 4)));
        assert_eq!(parse_version("\x1b[1mApache Maven 3.8.7\x1b[m\n"), Some((3, 8)));
        assert_eq!(parse_version(""), None);
    }
}
