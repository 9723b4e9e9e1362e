//! Runs a slice's scan off the I/O threads.

use std::collections::VecDeque;

use slicework_connector::{Batch, Error, Limit, Reader, Result, Threads, async_trait};

use super::scan::{Next, Scan};

/// The most batches that one trip to a blocking thread brings back.
const BATCHES_A_TRIP: usize = 256;

pub struct FileReader {
    /// Away while it runs.
    scan: Option<Box<Scan>>,
    ahead: VecDeque<Result<Next>>,
    threads: Threads,
}

impl FileReader {
    pub fn new(scan: Scan, threads: Threads) -> Self {
        Self { scan: Some(Box::new(scan)), ahead: VecDeque::new(), threads }
    }
}

#[async_trait]
impl Reader for FileReader {
    async fn read(&mut self, limit: Limit) -> Result<Option<Batch>> {
        loop {
            match self.ahead.pop_front().transpose()? {
                Some(Next::Batch(batch)) => return Ok(Some(batch)),
                Some(Next::Complete) => return Ok(None),
                Some(Next::Idle) => self.scan.as_mut().expect("it came back").wait_for_news().await?,
                Some(Next::Busy) | None => {}
            }
            let mut scan = self.scan.take().ok_or(Error::transient("a read was cancelled"))?;
            (self.ahead, self.scan) = self.threads.run(move || (read_ahead(&mut scan, limit), Some(scan))).await;
        }
    }
}

/// Reads on while batches are small: for a small file, the trip costs more than the reading.
fn read_ahead(scan: &mut Scan, mut limit: Limit) -> VecDeque<Result<Next>> {
    let (mut ahead, mut bytes) = (VecDeque::new(), 0);
    loop {
        let next = scan.next(limit);
        let mut has_room = false;
        if let Ok(Next::Batch(Batch { records, .. })) = &next {
            limit.records = limit.records.saturating_sub(records.len());
            bytes += records.byte_len();
            has_room = limit.records > 0 && bytes < limit.bytes / 4;
        }
        ahead.push_back(next);
        if !has_room || ahead.len() == BATCHES_A_TRIP {
            return ahead;
        }
    }
}
