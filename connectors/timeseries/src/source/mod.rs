//! The `timeseries` source: a replay of some series, or the check of every split.

mod recent;
mod replay;
mod verify;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slicework_connector::config::{ConfigError, List, Size};
use slicework_connector::format::Codec;
use slicework_connector::{Context, Progress, Result, Resume, Slice, Source, SourceConfig, SourceSetup, async_trait};

use self::replay::ReplayReader;
use self::verify::VerdictReader;
use crate::writer::LONGEST_SERIES;
use crate::{Connection, Query, ReadOptions, Reader, Routing, time};

/// Each needs a few pages of memory.
const MOST_SERIES: usize = 1000;

/// Replays what the `timeseries` sink wrote to Cassandra, in time order.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TimeSeriesSourceConfig {
    /// Some of the cluster's nodes, as HOST or HOST:PORT.
    nodes: List<String>,
    /// The keyspace.
    keyspace: String,
    /// The role to log in as.
    username: Option<String>,
    /// The password of `username`.
    password: Option<String>,
    /// Whether to use TLS. Default: on, except to loopback without a `caFile`.
    tls: Option<bool>,
    /// A PEM file of the authorities to trust. Default: the system's.
    ca_file: Option<PathBuf>,
    /// The series to read: up to 1,000.
    series: Option<List<String>>,
    /// The earliest time to read: RFC 3339, or a number since 1970. Default: the oldest event.
    #[schemars(extend("type" = ["string", "number"]))]
    from: Option<String>,
    /// The first time not to read. Default: past the newest event.
    #[schemars(extend("type" = ["string", "number"]))]
    to: Option<String>,
    /// What to do with a partition that has been split. Default: on.
    routing: Option<Routing>,
    /// A read that takes more than this from one partition has it split. Default: 32MiB.
    split_threshold: Option<Size>,
    /// In place of `series`: compare every split with its original, and give a record for each.
    #[serde(default)]
    verify: bool,
}

struct TimeSeriesSource {
    connection: Connection,
    options: ReadOptions,
    /// `None`: it verifies.
    query: Option<Query>,
    codec: Option<Arc<dyn Codec>>,
}

/// Every `of`th series. Progress is kept by series, so they can be dealt afresh at any time.
#[derive(Serialize, Deserialize)]
struct Share {
    index: usize,
    of: usize,
}

impl SourceConfig for TimeSeriesSourceConfig {
    const TYPE: &'static str = "timeseries";

    fn build(self, setup: &SourceSetup) -> Result<Arc<dyn Source>, ConfigError> {
        let query = self.query()?;
        let default = ReadOptions::default();
        let split_threshold = self.split_threshold.map_or(default.split_threshold, |size| size.0);
        let options = ReadOptions { routing: self.routing.unwrap_or_default(), split_threshold, ..default };
        let Self { nodes: List(nodes), keyspace, username, password, tls, ca_file, .. } = self;
        let connection = Connection { nodes, keyspace, username, password, tls, ca_file };
        connection.check(&setup.access)?;
        let is_written =
            |series: &&String| setup.destinations.iter().any(|place| connection.may_receive(series, place));
        if let Some(series) = query.iter().flat_map(|query| query.series.keys()).find(is_written) {
            let message = format!(
                "the ingest may write to {series:?} too, and would read its own output; write to another keyspace, \
                 or give the sink a constant `series` that is not read, such as '\"hourly\"'"
            );
            return Err(ConfigError::at("series", message));
        }
        let codec = setup.format.message_codec().map_err(ConfigError::new)?;
        Ok(Arc::new(TimeSeriesSource { connection, options, query, codec }))
    }
}

impl TimeSeriesSourceConfig {
    fn query(&self) -> Result<Option<Query>, ConfigError> {
        let time = |field, text: &Option<String>| -> Result<Option<Timestamp>, ConfigError> {
            text.as_deref().map(time::parse).transpose().map_err(|cause| ConfigError::at(field, cause))
        };
        let (from, to) = (time("from", &self.from)?, time("to", &self.to)?);
        let series = match (&self.series, self.verify) {
            (Some(List(series)), false) => series,
            (None, true) if from.or(to).is_none() => return Ok(None),
            (_, true) => {
                return Err(ConfigError::at("verify", "checks every split, so takes no `series`, `from` or `to`"));
            }
            (None, false) => return Err(ConfigError::new("needs `series`, or `verify: true`")),
        };
        if !(1..=MOST_SERIES).contains(&series.len()) {
            return Err(ConfigError::at("series", format!("must name from 1 to {MOST_SERIES} series")));
        }
        if series.iter().any(|name| !(1..=LONGEST_SERIES).contains(&name.len())) {
            return Err(ConfigError::at("series", format!("a name has from 1 to {LONGEST_SERIES} bytes")));
        }
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(ConfigError::at("to", "must be later than `from`, as it is the first time not to read"));
        }
        Ok(Some(Query { from, to, ..Query::of(series) }))
    }
}

#[async_trait]
impl Source for TimeSeriesSource {
    fn resume(&self) -> Resume {
        Resume::Runtime
    }

    fn progress_basis(&self) -> String {
        let from = self.query.as_ref().and_then(|query| query.from);
        format!("keyspace: {}, from: {}", self.connection.keyspace, from.unwrap_or(Timestamp::UNIX_EPOCH))
    }

    fn floor_bytes(&self) -> usize {
        4 << 20
    }

    async fn plan(&self, wanted: usize, _previous: &[Slice]) -> Result<Vec<Slice>> {
        let of = self.query.as_ref().map_or(1, |query| wanted.clamp(1, query.series.len()));
        Ok((0..of).map(|index| Slice::new(&Share { index, of })).collect())
    }

    async fn open(
        &self,
        slice: &Slice,
        from: Progress,
        context: Context,
    ) -> Result<Box<dyn slicework_connector::Reader>> {
        let Share { index, of } = slice.parse()?;
        let options = ReadOptions { read_only: context.preview, memory_bytes: context.memory_bytes, ..self.options };
        let reader = Reader::connect(&self.connection, options).await?;
        let Some(query) = &self.query else {
            return Ok(Box::new(VerdictReader::open(reader, self.codec.clone(), context.report).await?));
        };
        let query = Query { from: query.from, to: query.to, ..Query::of(query.series.keys().skip(index).step_by(of)) };
        let keyspace = self.connection.keyspace.as_str().into();
        Ok(Box::new(ReplayReader::open(reader, keyspace, query, &from, self.codec.clone(), context.report).await?))
    }
}
