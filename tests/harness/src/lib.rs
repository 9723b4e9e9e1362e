//! Drives the `slicework` binary in end-to-end tests. Every helper panics on the unexpected.

#[cfg(feature = "services")]
pub mod cluster;
#[cfg(feature = "services")]
pub mod kafka;
#[cfg(feature = "services")]
pub mod live;
mod process;
#[cfg(feature = "services")]
pub mod sqs;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use base64::Engine;
pub use process::{Finished, Process};
use serde_json::Value;

/// Nothing that a test waits for takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// A scratch folder that commands run in.
pub struct Sandbox(tempfile::TempDir);

/// A line of the dead letters.
#[derive(Debug)]
pub struct DeadLetter {
    /// Why the record was rejected.
    pub reason: String,
    /// Where it was.
    pub position: Value,
    /// Its bytes.
    pub data: Vec<u8>,
}

impl Sandbox {
    /// An empty folder.
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder whose `ingest.yaml` holds `definition`.
    pub fn with_ingest(definition: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("ingest.yaml", definition);
        sandbox
    }

    /// The whole path of `relative`.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    /// `slicework` with `arguments`, which are split at spaces, ready to be adjusted and spawned.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// Starts `slicework` with `arguments`.
    pub fn start(&self, arguments: &str) -> Process {
        Process::spawn(self.command(arguments))
    }

    /// Runs `slicework` with `arguments` to its end.
    pub fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).wait()
    }

    /// The files in `folder`, by name. None, if it does not exist.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            fs::read_dir(self.path(folder)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    /// The whole lines of the files in `folder`, in order.
    pub fn lines(&self, folder: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for bytes in self.files(folder).into_iter().filter_map(|path| fs::read(path).ok()) {
            let whole = bytes.split_inclusive(|byte| *byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"));
            lines.extend(whole.map(|line| String::from_utf8_lossy(line).into_owned()));
        }
        lines
    }

    /// The size of the files in `folder`.
    pub fn bytes_in(&self, folder: &str) -> u64 {
        self.files(folder).iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    /// Waits until `folder` has at least `count` lines, and returns them.
    #[track_caller]
    pub fn wait_for_lines(&self, folder: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} lines in {folder}"), || {
            Some(self.lines(folder)).filter(|lines| lines.len() >= count)
        })
    }

    /// The dead letters of `ingest`, in the default place.
    pub fn dead_letters(&self, ingest: &str) -> Vec<DeadLetter> {
        self.lines(&format!(".slicework/dead-letters/{ingest}")).iter().map(|line| DeadLetter::parse(line)).collect()
    }
}

impl DeadLetter {
    /// Reads one line of dead letters.
    pub fn parse(line: &str) -> Self {
        let letter: Value = serde_json::from_str(line).unwrap();
        let data = base64::engine::general_purpose::STANDARD.decode(letter["dataBase64"].as_str().unwrap()).unwrap();
        Self { reason: letter["reason"].as_str().unwrap().into(), position: letter["position"].clone(), data }
    }
}

/// The binary that Cargo built beside the running test.
pub fn binary() -> PathBuf {
    std::env::current_exe().unwrap().parent().and_then(Path::parent).unwrap().join("slicework")
}

/// The root of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// Asks `probe` until it has an answer.
#[track_caller]
pub fn wait_for<T>(what: &(impl Display + ?Sized), mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Checks that `delivered` is `expected` in any order, perhaps with repeats, and counts those.
#[track_caller]
pub fn count_duplicates(delivered: &[String], expected: impl IntoIterator<Item = String>) -> usize {
    let mut times: BTreeMap<String, usize> = expected.into_iter().map(|record| (record, 0)).collect();
    for record in delivered {
        *times.get_mut(record).unwrap_or_else(|| panic!("a torn or foreign record: {record:?}")) += 1;
    }
    let missing: Vec<_> = times.iter().filter(|(_, times)| **times == 0).map(|(record, _)| record).collect();
    assert!(missing.is_empty(), "{} records are missing, such as {:?}", missing.len(), missing[0]);
    delivered.len() - times.len()
}
