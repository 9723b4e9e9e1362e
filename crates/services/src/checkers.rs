//! The programs that the files in `deploy/` are written for.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cache::fetched;
use crate::install;

/// The path of Helm.
pub fn helm() -> Result<PathBuf> {
    from_conda("helm", "kubernetes-helm=4.2.0")
}

/// The path of Docker Compose, which reads its files without an engine.
pub fn docker_compose() -> Result<PathBuf> {
    from_conda("docker-compose", "docker-compose=5.5.1")
}

/// The path of the Prometheus server.
pub fn prometheus() -> Result<PathBuf> {
    from_apt("prometheus")
}

/// The path of its checker of rules.
pub fn promtool() -> Result<PathBuf> {
    // Newer releases of Debian have it in a package of its own.
    Some(prometheus()?.with_file_name("promtool")).filter(|path| path.exists()).map_or_else(|| from_apt("promtool"), Ok)
}

/// The path of `systemd-analyze`, which only the system's own package has.
pub fn systemd_analyze() -> Result<PathBuf> {
    install::on_path_or_from_apt(&["systemd-analyze"], "systemd")
}

/// conda-forge's Prometheus has no promtool.
fn from_apt(package: &str) -> Result<PathBuf> {
    fetched(package, |folder| install::apt_unpack(package, folder))
        .map(|folder| folder.join("usr/bin").join(package))
        .or_else(|error| install::on_path(package).next().ok_or(error))
        .with_context(|| format!("{package} is needed: put it on PATH"))
}

/// Debian 12 has no Helm, and a Compose that is too old, so without conda the user's own must do.
fn from_conda(program: &str, package: &str) -> Result<PathBuf> {
    fetched(&package.replace('=', "-"), |folder| install::conda_install(package, folder))
        .map(|folder| folder.join("env/bin").join(program))
        .or_else(|error| install::on_path(program).next().ok_or(error))
        .with_context(|| format!("{program} is needed: put it on PATH, or put micromamba there to have it installed"))
}
