//! Accepts outputs by copying them into the chunk that the appender takes next.

use std::mem;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use slicework_connector::{Context, Error, Framing, Output, Receipt, Result, Writer, async_trait};
use slicework_rolling::{Compression, first_length, fitting};

use super::FileSink;
use super::appender::Appender;
use super::chunk::{BLOCK_BYTES, Chunk};
use super::exchange::{Exchange, Load, Waiter};

const MIN_CHUNK_BYTES: usize = 4 * BLOCK_BYTES;
const MAX_CHUNK_BYTES: usize = 4 << 20;

pub struct FileWriter {
    exchange: Arc<Exchange>,
    /// Started by the first record, since most dead-letter writers never get one.
    unstarted: Option<Appender>,
    framing: Framing,
    chunk_bytes: usize,
}

#[async_trait]
impl Writer for FileWriter {
    async fn write(&mut self, mut output: Output) -> Result<Receipt> {
        let (mut records, rejected) = output.framed(self.framing);
        if records.is_empty() {
            return Ok(Receipt::durable(rejected));
        }
        if let Some(appender) = self.unstarted.take() {
            appender.start();
        }
        let mut has_oversized = false;
        loop {
            {
                let mut state = self.exchange.lock();
                state.outcome.clone().transpose()?;
                self.fill(&mut state.load, &mut records, output.is_json)?;
                has_oversized |= !state.load.oversized.is_empty();
                if mem::take(&mut state.is_asleep) || state.load.is_full {
                    self.exchange.work.notify_one();
                }
                if records.is_empty() {
                    let (confirmation, receipt) = Receipt::pending();
                    let _reservation = output.reservation.take_if(|_| has_oversized);
                    state.load.waiters.push(Waiter { confirmation, rejected, _reservation });
                    return Ok(receipt);
                }
            }
            self.exchange.taken.notified().await;
        }
    }

    async fn flush(&mut self) -> Result<()> {
        let mut state = self.exchange.lock();
        state.load.is_urgent = true;
        self.exchange.work.notify_one();
        state.outcome.clone().unwrap_or(Ok(()))
    }

    async fn close(&mut self) -> Result<()> {
        if self.unstarted.is_some() {
            return Ok(());
        }
        self.stop();
        loop {
            if let Some(outcome) = self.exchange.lock().outcome.clone() {
                return outcome;
            }
            self.exchange.taken.notified().await;
        }
    }
}

impl FileWriter {
    /// `newest_ms` is the time in the name of the slice's newest file.
    pub fn new(sink: FileSink, context: &Context, newest_ms: i64) -> Self {
        // One chunk fills while one is written, and a compressor takes about as much as both.
        let shares = if sink.compression == Compression::None { 2 } else { 4 };
        let share = (context.memory_bytes / shares).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        let chunk_bytes = 1 << share.ilog2();
        let (exchange, framing) = (Arc::<Exchange>::default(), sink.framing);
        let appender = Appender::new(sink, context.slice, newest_ms, chunk_bytes, exchange.clone());
        Self { exchange, unstarted: Some(appender), framing, chunk_bytes }
    }

    /// Moves as many whole `records` as fit into `load`.
    fn fill(&self, load: &mut Load, records: &mut Bytes, is_json: bool) -> Result<()> {
        if load.is_full {
            return Ok(());
        }
        let chunk = match &mut load.chunk {
            Some(chunk) => chunk,
            none => none.insert(Chunk::new(self.chunk_bytes, false).map_err(Error::transient)?),
        };
        let length = fitting(self.framing, records, chunk.room());
        chunk.push(&records[..length]);
        records.advance(length);
        load.has_raw |= !is_json;
        load.is_full = !records.is_empty();
        if chunk.records().is_empty() {
            load.oversized = records.split_to(first_length(self.framing, records));
        }
        Ok(())
    }

    fn stop(&self) {
        self.exchange.lock().is_closed = true;
        self.exchange.work.notify_one();
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        self.stop();
    }
}
