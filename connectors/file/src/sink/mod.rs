//! The `file` sink.
//!
//! A slice's [`writer`] gathers records into a [`chunk`] while its [`appender`] writes the previous one to
//! the open [`segment`] of its [`series`], and its [`syncer`] makes earlier ones durable.

mod appender;
mod chunk;
mod exchange;
mod recovery;
mod segment;
mod series;
mod syncer;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use slicework_connector::config::{ConfigError, Interval, Size};
use slicework_connector::{
    Access, Context, Destination, Error, Framing, Result, Sink, SinkConfig, SinkSetup, Threads, Writer, async_trait,
};
use slicework_rolling::{Compression, Name};

use self::writer::FileWriter;
use crate::THREADS_A_CORE;

const DEFAULT_ROLL_AGE: Interval = Interval(Duration::from_secs(3600));

/// Appends records to files in a folder.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileSinkConfig {
    /// The folder. It is made when the first record arrives.
    path: PathBuf,
    /// The most that one file holds, before compression. A larger record gets a file of its own. Default: 256MiB.
    roll_size: Option<Size>,
    /// How long one file is written to. Default: 1h.
    roll_age: Option<Interval>,
    /// How files are compressed. Default: none.
    #[serde(default)]
    compression: Compression,
    /// How records are kept apart. Default: lines.
    #[serde(default)]
    framing: Framing,
}

impl SinkConfig for FileSinkConfig {
    const TYPE: &'static str = "file";

    fn build(self, setup: &SinkSetup) -> Result<Arc<dyn Sink>, ConfigError> {
        if self.path.as_os_str().is_empty() {
            return Err(ConfigError::at("path", "must name a folder"));
        }
        setup.access.check(&self.path).map_err(|error| error.within("path"))?;
        let (roll_bytes, roll_age) =
            slicework_rolling::limits(self.roll_size, self.roll_age.unwrap_or(DEFAULT_ROLL_AGE))?;
        Ok(Arc::new(FileSink {
            folder: self.path,
            access: setup.access.clone(),
            prefix: Name::prefix(&setup.ingest),
            roll_bytes,
            roll_age,
            compression: self.compression,
            framing: self.framing,
            opening: Threads::new("file-open", THREADS_A_CORE),
            writing: Threads::new("file-write", THREADS_A_CORE),
            syncing: Threads::new("file-sync", THREADS_A_CORE),
        }))
    }
}

#[derive(Clone)]
struct FileSink {
    folder: PathBuf,
    access: Access,
    prefix: String,
    roll_bytes: u64,
    roll_age: Duration,
    compression: Compression,
    framing: Framing,
    /// Three pools, so that no write waits behind a recovery or an fsync.
    opening: Threads,
    writing: Threads,
    syncing: Threads,
}

#[async_trait]
impl Sink for FileSink {
    fn destination(&self) -> Option<Destination> {
        Some(Destination::Files { folder: self.folder.clone(), prefix: self.prefix.clone() })
    }

    async fn open(&self, context: Context) -> Result<Box<dyn Writer>> {
        let sink = self.clone();
        let open = move || {
            sink.access.check(&sink.folder).map_err(Error::fatal)?;
            let newest = recovery::recover(&sink, &context)?;
            Ok(Box::new(FileWriter::new(sink, &context, newest)) as Box<dyn Writer>)
        };
        self.opening.run(open).await
    }
}

fn cannot_write(folder: &Path, error: io::Error) -> Error {
    Error::transient(format!("cannot write in {}: {error}", folder.display()))
}
