//! Uploads one object in the background: with one request, or in parts.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use slicework_aws::explain;
use slicework_connector::{Error, Report, Result};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::Settings;
use super::buffer::Buffer;
use super::object::OBJECT_BYTES;
use super::patience::{Patience, within};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// After these, only a new upload can succeed.
const LOST_UPLOAD: [&str; 4] = ["NoSuchUpload", "InvalidPart", "InvalidPartOrder", "EntityTooSmall"];

/// What the uploads of one writer share.
pub struct Uploads {
    pub settings: Arc<Settings>,
    pub report: Report,
    /// A permit for each request in flight.
    pub requests: Semaphore,
    pub patience: Patience,
    /// What they have been given and have not yet sent.
    pub held_bytes: AtomicUsize,
    pub events: mpsc::UnboundedSender<Event>,
    /// The writer is gone: give up.
    pub abandoned: CancellationToken,
}

pub enum Event {
    /// `held_bytes` has fallen.
    Freed,
    /// The object of this number is complete, or never will be.
    Ended(u64, Result<()>),
}

/// The writer's end of an upload.
pub struct Upload {
    uploads: Arc<Uploads>,
    parts: mpsc::UnboundedSender<Part>,
}

/// Counts as held until it is dropped.
struct Part {
    bytes: Bytes,
    is_last: bool,
    held_bytes: usize,
    uploads: Arc<Uploads>,
}

struct Task {
    uploads: Arc<Uploads>,
    key: String,
    /// Cancelled once the object before this one in its folder is complete.
    turn: Option<CancellationToken>,
}

impl Upload {
    pub fn start(uploads: &Arc<Uploads>, number: u64, key: String, turn: Option<CancellationToken>) -> Self {
        let (parts, mut receiver) = mpsc::unbounded_channel();
        let task = Task { uploads: uploads.clone(), key, turn };
        tokio::spawn(async move {
            // Boxed, so that an object that only gathers takes little.
            let Some(first) = receiver.recv().await else { return };
            let outcome = Box::pin(task.run(first, receiver)).await;
            let _ = task.uploads.events.send(Event::Ended(number, outcome));
        });
        Self { uploads: uploads.clone(), parts }
    }

    pub fn add_part(&self, bytes: Buffer) {
        self.send(bytes, false);
    }

    pub fn finish(self, bytes: Buffer) {
        self.send(bytes, true);
    }

    fn send(&self, bytes: Buffer, is_last: bool) {
        let held_bytes = OBJECT_BYTES + bytes.held_bytes();
        self.uploads.held_bytes.fetch_add(held_bytes, Relaxed);
        // An upload that has failed has said so.
        let _ = self.parts.send(Part {
            bytes: Bytes::from_owner(bytes),
            is_last,
            held_bytes,
            uploads: self.uploads.clone(),
        });
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.uploads.held_bytes.fetch_sub(self.held_bytes, Relaxed);
        let _ = self.uploads.events.send(Event::Freed);
    }
}

impl Task {
    async fn run(&self, first: Part, rest: mpsc::UnboundedReceiver<Part>) -> Result<()> {
        let bucket = &self.uploads.settings.bucket;
        let (client, name, key) = (bucket.client().await?, &bucket.name, &self.key);
        if first.is_last {
            self.wait_for_turn().await?;
            let request = || client.put_object().bucket(name).key(key).body(first.bytes.clone().into());
            let put = |limit| request().customize().config_override(within(limit)).send();
            return self.insist(|| self.uploads.patience.allow(put)).await.map(drop);
        }
        let created = self.insist(|| client.create_multipart_upload().bucket(name).key(key).send()).await?;
        let id = created.upload_id.unwrap_or_default();
        let outcome = Box::pin(self.send_parts(client, &id, first, rest)).await;
        if outcome.is_err() {
            // Parts that are left behind are paid for, and harm nothing else.
            let _ = client.abort_multipart_upload().bucket(name).key(key).upload_id(id).send().await;
        }
        outcome
    }

    async fn send_parts(
        &self,
        client: &Client,
        id: &str,
        first: Part,
        mut rest: mpsc::UnboundedReceiver<Part>,
    ) -> Result<()> {
        let (name, key) = (&self.uploads.settings.bucket.name, &self.key);
        let send = |number, part: Part| async move {
            let request = || client.upload_part().bucket(name).key(key).upload_id(id).part_number(number);
            let put =
                |limit| request().body(part.bytes.clone().into()).customize().config_override(within(limit)).send();
            let sent = self.insist(|| self.uploads.patience.allow(put)).await?;
            drop(part);
            Ok::<_, Error>(CompletedPart::builder().part_number(number).set_e_tag(sent.e_tag).build())
        };
        let (mut sending, mut sent) = (FuturesOrdered::from_iter([send(1, first)]), Vec::new());
        let mut has_last = false;
        while !(has_last && sending.is_empty()) {
            tokio::select! {
                Some(part) = sending.next() => sent.push(part?),
                part = rest.recv(), if !has_last => {
                    let part = part.ok_or_else(abandoned)?;
                    has_last = part.is_last;
                    sending.push_back(send((sent.len() + sending.len() + 1) as i32, part));
                }
            }
        }
        self.wait_for_turn().await?;
        let parts = CompletedMultipartUpload::builder().set_parts(Some(sent)).build();
        let request = client.complete_multipart_upload().bucket(name).key(key).upload_id(id).multipart_upload(parts);
        self.insist(|| request.clone().send()).await.map(drop)
    }

    /// A folder's objects appear in the order written, so that a crash leaves no later one without an earlier.
    async fn wait_for_turn(&self) -> Result<()> {
        let Some(turn) = &self.turn else { return Ok(()) };
        self.uploads.abandoned.run_until_cancelled(turn.cancelled()).await.ok_or_else(abandoned)
    }

    /// Retries here, since a new attempt would repeat every object that was completed after this one began.
    async fn insist<T, E, Call>(&self, call: impl Fn() -> Call) -> Result<T>
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
        Call: Future<Output = Result<T, SdkError<E>>>,
    {
        let Uploads { settings, report, requests, abandoned: is_abandoned, .. } = &*self.uploads;
        let calling = async {
            let _permit = requests.acquire().await;
            let mut has_failed = false;
            loop {
                let error = match Box::pin(call()).await {
                    Ok(reply) if has_failed => {
                        report.flowing();
                        return Ok(reply);
                    }
                    Ok(reply) => return Ok(reply),
                    Err(error) => error,
                };
                // The folder alone, so that uploads which fail alike say so once.
                let doing = format!("writing to {}", settings.bucket.url(&settings.keys.prefix));
                let explained = Error::transient(explain(&doing, &error));
                if error.code().is_some_and(|code| LOST_UPLOAD.contains(&code)) {
                    return Err(explained);
                }
                report.waiting(explained.message);
                has_failed = true;
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        };
        is_abandoned.run_until_cancelled(calling).await.unwrap_or_else(|| Err(abandoned()))
    }
}

fn abandoned() -> Error {
    Error::transient("the upload was abandoned")
}
