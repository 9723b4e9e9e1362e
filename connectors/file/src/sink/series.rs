//! A slice's files: it appends to the newest, and rolls it. Its calls block.

use std::mem;
use std::time::Duration;

use jiff::Timestamp;
use slicework_connector::Result;
use slicework_rolling::{Compression, Content, Name, first_length, fitting};

use super::exchange::Load;
use super::segment::{Checkpoint, DIRECT_BYTES, Segment};
use super::{FileSink, cannot_write};

pub struct Series {
    sink: FileSink,
    slice: usize,
    /// The time in the name of the newest file.
    newest_ms: i64,
    open: Option<Segment>,
}

/// How far a load was written.
pub enum Appended {
    All,
    /// A file was finished first, and the rest is still in the load.
    Rolled(Option<Checkpoint>),
}

impl Series {
    pub fn new(sink: FileSink, slice: usize, newest_ms: i64) -> Self {
        Self { sink, slice, newest_ms, open: None }
    }

    /// Moves the records of `load` to the open file, as far as it takes them.
    pub fn append(&mut self, load: &mut Load) -> Result<Appended> {
        let content = Content::new(self.sink.framing, !load.has_raw);
        let is_spent = |segment: &Segment| {
            segment.age() >= self.sink.roll_age
                || (segment.name.content == Content::JsonLines && load.has_raw)
                || segment.is_deleted()
        };
        if self.open.as_ref().is_some_and(is_spent) {
            return Ok(self.roll());
        }
        while let Some(chunk) = load.chunk.as_mut().filter(|chunk| !chunk.records().is_empty()) {
            let Some((segment, length)) = self.room_for(chunk.records(), content)? else { return Ok(self.roll()) };
            if length >= DIRECT_BYTES && segment.name.compression == Compression::None {
                chunk.align(segment.len());
            }
            segment.append(&chunk.records()[..length])?;
            chunk.consume(length);
        }
        if !load.oversized.is_empty() {
            let Some((segment, _)) = self.room_for(&load.oversized, content)? else { return Ok(self.roll()) };
            segment.append(&mem::take(&mut load.oversized))?;
        }
        Ok(Appended::All)
    }

    /// The length of the open file.
    pub fn len(&self) -> u64 {
        self.open.as_ref().map_or(0, Segment::len)
    }

    /// How long until the open file is too old.
    pub fn rolls_in(&self) -> Duration {
        self.open.as_ref().map_or(Duration::MAX, |segment| self.sink.roll_age.saturating_sub(segment.age()))
    }

    /// What was appended to the open file since the last call, if anything.
    pub fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.open.as_mut()?.checkpoint()
    }

    /// Closes the open file. After a failure, it first takes back all that is not durable.
    pub fn close(self, has_failed: bool) {
        if let Some(segment) = self.open.filter(|_| has_failed) {
            segment.roll_back();
        }
    }

    /// The open file, made if need be, and the length of the `records` that fit. `None`: not even the first does.
    fn room_for(&mut self, records: &[u8], content: Content) -> Result<Option<(&mut Segment, usize)>> {
        let FileSink { framing, roll_bytes, compression, .. } = self.sink;
        let segment = match &mut self.open {
            Some(segment) => segment,
            none => {
                let time_ms = Timestamp::now().as_millisecond().max(self.newest_ms + 1);
                let name = Name { slice: self.slice, time_ms, content, compression };
                let segment = Segment::create(&self.sink.folder, &self.sink.prefix, name)
                    .map_err(|error| cannot_write(&self.sink.folder, error))?;
                self.newest_ms = segment.name.time_ms;
                none.insert(segment)
            }
        };
        let length = match fitting(framing, records, roll_bytes.saturating_sub(segment.record_bytes) as usize) {
            0 if segment.record_bytes == 0 => first_length(framing, records),
            length => length,
        };
        Ok((length > 0).then_some((segment, length)))
    }

    fn roll(&mut self) -> Appended {
        Appended::Rolled(self.open.take().and_then(|mut segment| segment.checkpoint()))
    }
}
