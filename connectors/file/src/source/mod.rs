//! The `file` source.
//!
//! [`paths`] makes a [`listing`] of the files, and [`plan`] shares them out. A slice's [`ledger`] matches each listing
//! with stored progress by [`identity`], and its [`scan`] gives each [`unit`] with news a [`turn`]. When following,
//! [`watch`] says when to look again. [`split`] divides a slice as it runs.

mod destinations;
mod identity;
mod ledger;
mod listing;
mod paths;
mod plan;
mod reader;
mod rewrite;
mod rotation;
mod scan;
mod split;
mod strays;
mod turn;
mod unit;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;
use slicework_connector::config::{ConfigError, List};
use slicework_connector::format::Format;
use slicework_connector::{
    Context, Progress, Reach, Reader, Result, Resume, Slice, Source, SourceConfig, SourceSetup, Split, Stretch,
    Threads, async_trait, unblock,
};

use self::paths::Paths;
use self::reader::FileReader;
use self::scan::Scan;
use self::watch::Watches;
use crate::THREADS_A_CORE;

/// Reads files.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileSourceConfig {
    /// Files, folders or globs (`*`, `?`, `[a-z]`, `**`).
    path: List<PathBuf>,
    /// Keep reading as files grow, rotate and appear, rather than stop at their end.
    #[serde(default)]
    follow: bool,
}

impl SourceConfig for FileSourceConfig {
    const TYPE: &'static str = "file";

    fn build(self, setup: &SourceSetup) -> Result<Arc<dyn Source>, ConfigError> {
        let List(patterns) = self.path;
        if patterns.is_empty() || patterns.iter().any(|path| path.as_os_str().is_empty()) {
            return Err(ConfigError::at("path", "must name a file, a folder or a glob"));
        }
        patterns.iter().try_for_each(|pattern| setup.access.check(pattern)).map_err(|error| error.within("path"))?;
        Ok(Arc::new(FileSource {
            paths: Arc::new(Paths::new(patterns, setup.destinations.clone(), setup.access.clone())),
            format: setup.format.clone(),
            follow: self.follow,
            ordered: setup.ordered,
            threads: Threads::new("file-read", THREADS_A_CORE),
            watches: Watches::default(),
        }))
    }
}

#[derive(Clone)]
struct FileSource {
    paths: Arc<Paths>,
    format: Arc<dyn Format>,
    follow: bool,
    ordered: bool,
    threads: Threads,
    watches: Watches,
}

#[async_trait]
impl Source for FileSource {
    fn resume(&self) -> Resume {
        Resume::Runtime
    }

    fn reach(&self) -> Reach {
        Reach::SharedStorage
    }

    fn progress_basis(&self) -> String {
        self.format.progress_basis()
    }

    async fn plan(&self, wanted: usize, previous: &[Slice]) -> Result<Vec<Slice>> {
        let (source, previous) = (self.clone(), previous.iter().map(Slice::parse).collect::<Result<_>>()?);
        let shares = unblock(move || plan::plan(&source, wanted.max(1), previous)).await;
        Ok(shares.iter().map(Slice::new).collect())
    }

    async fn split(&self, slice: &Slice, request: &Split) -> Result<Vec<Slice>> {
        let (source, share, request) = (self.clone(), slice.parse()?, request.clone());
        Ok(unblock(move || split::split(&source, share, &request)).await?.iter().map(Slice::new).collect())
    }

    async fn remainders(&self, slices: &[Slice], from: &Progress) -> Result<Vec<Vec<Stretch>>> {
        let (source, from) = (self.clone(), from.clone());
        let shares = slices.iter().map(Slice::parse).collect::<Result<Vec<_>>>()?;
        Ok(unblock(move || split::remainders(&source, &shares, &from)).await)
    }

    async fn open(&self, slice: &Slice, from: Progress, context: Context) -> Result<Box<dyn Reader>> {
        let (source, share) = (self.clone(), slice.parse()?);
        let watch = self.follow.then(|| self.watches.watch(&self.paths));
        // Taken before the wait for a thread, so that slices which open together share a listing.
        let opened = Instant::now();
        let start = move || {
            let listing = source.paths.list_since(opened);
            Scan::new(source, share, &from, &listing, watch, context.report)
        };
        Ok(Box::new(FileReader::new(self.threads.run(start).await, self.threads.clone())))
    }
}
