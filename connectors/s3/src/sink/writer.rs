//! Gathers a slice's records into objects within its memory, and confirms them as those are completed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use slicework_connector::{Confirmation, Context, Error, Output, Receipt, Result, Writer, async_trait};
use slicework_rolling::{Content, Name, first_length, fitting};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Settings;
use super::object::Object;
use super::receipts::Receipts;
use super::upload::{Event, Upload, Uploads};

const MAX_REQUESTS: usize = 32;
/// About what a request in flight takes besides its body.
const REQUEST_BYTES: usize = 256 << 10;
/// Compressing more than this at once gains little.
const MAX_MEMBER_BYTES: usize = 1 << 20;
/// How often the ages of objects are checked.
const TICK: Duration = Duration::from_millis(250);

pub struct S3Writer {
    /// `None` asks for a flush.
    outputs: mpsc::Sender<Option<(Output, Confirmation)>>,
    task: JoinHandle<Result<()>>,
    _abandon: DropGuard,
}

/// The writer's task.
struct Gatherer {
    settings: Arc<Settings>,
    uploads: Arc<Uploads>,
    events: mpsc::UnboundedReceiver<Event>,
    slice: usize,
    memory_bytes: usize,
    /// Random, so that no two writers make the same key.
    owner: u64,
    newest_ms: i64,
    objects_made: u64,
    /// By folder.
    open: HashMap<String, Object>,
    open_bytes: usize,
    receipts: Receipts,
}

impl S3Writer {
    pub fn start(settings: Arc<Settings>, context: Context) -> Result<Self> {
        let Context { slice, memory_bytes, report, .. } = context;
        let (sender, events) = mpsc::unbounded_channel();
        let abandoned = CancellationToken::new();
        let uploads = Uploads {
            settings: settings.clone(),
            report,
            requests: Semaphore::new((memory_bytes / REQUEST_BYTES).clamp(1, MAX_REQUESTS)),
            patience: Default::default(),
            held_bytes: AtomicUsize::new(0),
            events: sender,
            abandoned: abandoned.clone(),
        };
        let gatherer = Gatherer {
            settings,
            uploads: Arc::new(uploads),
            events,
            slice,
            memory_bytes,
            owner: getrandom::u64().map_err(Error::transient)?,
            newest_ms: 0,
            objects_made: 0,
            open: HashMap::new(),
            open_bytes: 0,
            receipts: Receipts::default(),
        };
        let (outputs, receiver) = mpsc::channel(1);
        Ok(Self { outputs, task: tokio::spawn(gatherer.run(receiver)), _abandon: abandoned.drop_guard() })
    }

    async fn send(&mut self, message: Option<(Output, Confirmation)>) -> Result<()> {
        if self.outputs.send(message).await.is_ok() {
            return Ok(());
        }
        (&mut self.task).await.map_err(Error::transient)?
    }
}

#[async_trait]
impl Writer for S3Writer {
    async fn write(&mut self, output: Output) -> Result<Receipt> {
        let (confirmation, receipt) = Receipt::pending();
        self.send(Some((output, confirmation))).await.map(|()| receipt)
    }

    async fn flush(&mut self) -> Result<()> {
        self.send(None).await
    }
}

impl Gatherer {
    async fn run(mut self, outputs: mpsc::Receiver<Option<(Output, Confirmation)>>) -> Result<()> {
        let abandoned = self.uploads.abandoned.clone();
        let outcome = abandoned.run_until_cancelled(self.gather(outputs)).await.unwrap_or(Ok(()));
        abandoned.cancel();
        outcome.inspect_err(|error| self.receipts.fail(error))
    }

    async fn gather(&mut self, mut outputs: mpsc::Receiver<Option<(Output, Confirmation)>>) -> Result<()> {
        let roll_age = self.settings.roll_age;
        let mut tick = tokio::time::interval(TICK.min(roll_age));
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                message = outputs.recv() => match message {
                    Some(Some((output, confirmation))) => self.accept(output, confirmation).await?,
                    Some(None) => self.seal_older_than(Duration::ZERO).await?,
                    None => return Ok(()),
                },
                Some(event) = self.events.recv() => self.note(event)?,
                _ = tick.tick(), if !self.open.is_empty() => self.seal_older_than(roll_age).await?,
            }
        }
    }

    async fn accept(&mut self, output: Output, confirmation: Confirmation) -> Result<()> {
        let framing = self.settings.framing;
        let (groups, rejected) = self.settings.keys.sort(&output, framing, Timestamp::now());
        self.receipts.begin_output(confirmation, rejected);
        for (folder, records) in groups {
            let mut records = &records[..];
            while !records.is_empty() {
                records = &records[self.append(&folder, records, Content::new(framing, output.is_json)).await?..];
                self.make_room().await?;
            }
        }
        self.receipts.end_output();
        Ok(())
    }

    /// Adds to the folder's object as many of `records` as fit, and returns their length.
    async fn append(&mut self, folder: &str, records: &[u8], content: Content) -> Result<usize> {
        let Settings { framing, roll_bytes, .. } = *self.settings;
        if !self.open.contains_key(folder) {
            self.begin(folder, content);
        }
        let object = self.open.get_mut(folder).expect("it was found or begun");
        let length = match fitting(framing, records, roll_bytes.saturating_sub(object.record_bytes) as usize) {
            _ if object.content != content && object.content != Content::RawLines => 0,
            0 if object.record_bytes == 0 => first_length(framing, records),
            length => length,
        };
        self.open_bytes -= object.held_bytes();
        object.append(&records[..length]).await.map_err(cannot_gather)?;
        self.open_bytes += object.held_bytes();
        if length < records.len() || object.record_bytes >= roll_bytes {
            self.seal(folder).await?;
        }
        Ok(length)
    }

    fn begin(&mut self, folder: &str, content: Content) {
        let (number, compression) = (self.objects_made, self.settings.compression);
        self.objects_made += 1;
        self.newest_ms = self.newest_ms.max(Timestamp::now().as_millisecond());
        let name = Name { slice: self.slice, time_ms: self.newest_ms, content, compression };
        let name = name.format_tagged(&self.settings.keys.names, &format!("-{:016x}-{number:010}", self.owner));
        let turn = self.receipts.begin_object(number, folder);
        let upload = Upload::start(&self.uploads, number, format!("{folder}{name}"), turn);
        let member_bytes = (self.memory_bytes / 32).clamp(1, MAX_MEMBER_BYTES);
        let object = Object::new(content, compression, member_bytes, upload);
        self.open_bytes += object.held_bytes();
        self.open.insert(folder.to_owned(), object);
    }

    /// Ends the largest objects if the open ones leave uploads too little, and waits for uploads to free the rest.
    async fn make_room(&mut self) -> Result<()> {
        while self.open_bytes > self.memory_bytes / 4 * 3 {
            let largest = self.open.iter().max_by_key(|(_, object)| object.held_bytes());
            self.seal(&largest.expect("something holds the bytes").0.clone()).await?;
        }
        while self.open_bytes + self.uploads.held_bytes.load(Relaxed) > self.memory_bytes {
            let event = self.events.recv().await.expect("we hold a sender");
            self.note(event)?;
        }
        Ok(())
    }

    async fn seal_older_than(&mut self, age: Duration) -> Result<()> {
        let old = self.open.iter().filter(|(_, object)| object.opened.elapsed() >= age);
        for folder in old.map(|(folder, _)| folder.clone()).collect::<Vec<_>>() {
            self.seal(&folder).await?;
        }
        Ok(())
    }

    async fn seal(&mut self, folder: &str) -> Result<()> {
        let object = self.open.remove(folder).expect("it is open");
        self.open_bytes -= object.held_bytes();
        object.seal().await.map_err(cannot_gather)
    }

    fn note(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Freed => Ok(()),
            Event::Ended(number, outcome) => outcome.map(|()| self.receipts.complete_object(number)),
        }
    }
}

fn cannot_gather(error: std::io::Error) -> Error {
    Error::transient(format!("cannot gather records for S3: {error}"))
}
