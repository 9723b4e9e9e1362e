//! The `s3` sink.
//!
//! A slice's [`writer`] sorts records into the folders that [`keys`] chooses, and gathers each
//! folder's in an [`object`]. Whenever one has a part's worth, or ends, its [`upload`] gets that.
//! [`receipts`] are settled as objects are completed.

mod buffer;
mod keys;
mod object;
mod patience;
mod receipts;
mod upload;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_s3::error::ProvideErrorMetadata;
use schemars::JsonSchema;
use serde::Deserialize;
use slicework_aws::{Aws, explain};
use slicework_connector::config::{ConfigError, Interval, Size};
use slicework_connector::{
    Context, Destination, Error, Expression, Framing, Needs, Result, Sink, SinkConfig, SinkSetup, Writer, async_trait,
};
use slicework_rolling::Compression;

use self::keys::Keys;
use self::writer::S3Writer;
use crate::bucket::Bucket;

/// Nothing is committed until its object is complete, so this is far shorter than for files.
const DEFAULT_ROLL_AGE: Interval = Interval(Duration::from_secs(60));
/// An upload has at most 10,000 parts.
const MAX_ROLL_SIZE: Size = Size(32 << 30);

/// Writes records to objects in an S3 bucket.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct S3SinkConfig {
    /// The bucket's name.
    bucket: String,
    /// The folder that all objects go under. Default: the top of the bucket.
    #[serde(default)]
    prefix: String,
    /// A jq expression for each record's folder under `prefix`. It sees the record as it will be written, and
    /// `$meta`. Null adds no folder.
    prefix_from: Option<String>,
    /// A further folder, named by the time of arrival in UTC, as in `%Y/%m/%d` or `hour=%FT%H`.
    prefix_by_time: Option<String>,
    /// The most that one object holds, before compression; at most 32GiB. Default: 256MiB.
    roll_size: Option<Size>,
    /// How long one object gathers records. Default: 1m.
    roll_age: Option<Interval>,
    /// How objects are compressed. Default: none.
    #[serde(default)]
    compression: Compression,
    /// How records are kept apart. Default: lines.
    #[serde(default)]
    framing: Framing,
    /// The bucket's region. Default: the host's.
    region: Option<String>,
    /// The URL of an S3-compatible store. Default: AWS's own.
    endpoint: Option<String>,
    /// A role to assume with the host's credentials.
    role_arn: Option<String>,
}

impl SinkConfig for S3SinkConfig {
    const TYPE: &'static str = "s3";

    fn build(self, setup: &SinkSetup) -> Result<Arc<dyn Sink>, ConfigError> {
        let Self { prefix_from, compression, framing, region, endpoint, role_arn, .. } = self;
        let bucket = Bucket::new(self.bucket, Aws { region, endpoint, role_arn })?;
        let keys = Keys::new(&self.prefix, self.prefix_by_time, &setup.ingest)?;
        let (roll_bytes, roll_age) =
            slicework_rolling::limits(self.roll_size, self.roll_age.unwrap_or(DEFAULT_ROLL_AGE))?;
        if Size(roll_bytes) > MAX_ROLL_SIZE {
            return Err(ConfigError::at("rollSize", format!("must be at most {MAX_ROLL_SIZE}")));
        }
        let settings = Settings { bucket, keys, roll_bytes, roll_age, compression, framing };
        Ok(Arc::new(S3Sink { settings: Arc::new(settings), prefix_from }))
    }
}

struct S3Sink {
    settings: Arc<Settings>,
    prefix_from: Option<String>,
}

struct Settings {
    bucket: Bucket,
    keys: Keys,
    roll_bytes: u64,
    roll_age: Duration,
    compression: Compression,
    framing: Framing,
}

#[async_trait]
impl Sink for S3Sink {
    fn needs(&self) -> Needs {
        let expression = self.prefix_from.clone().map(|program| Expression { field: "prefixFrom", program });
        Needs { expressions: Vec::from_iter(expression), ..Needs::default() }
    }

    fn destination(&self) -> Option<Destination> {
        let Settings { bucket, keys, .. } = &*self.settings;
        Some(Destination::Channel { addresses: vec![bucket.url("")], name: keys.prefix.clone() })
    }

    async fn open(&self, context: Context) -> Result<Box<dyn Writer>> {
        // Otherwise a missing bucket or missing credentials would show only once an object is complete.
        let Settings { bucket, keys, .. } = &*self.settings;
        let probe = bucket.client().await?.list_objects_v2().bucket(&bucket.name).prefix(&keys.prefix).max_keys(1);
        match probe.send().await {
            // Writing needs no right to list.
            Err(error) if error.code() != Some("AccessDenied") => {
                Err(Error::transient(explain(format!("opening {}", bucket.url(&keys.prefix)), &error)))
            }
            _ => Ok(Box::new(S3Writer::start(self.settings.clone(), context)?)),
        }
    }
}
