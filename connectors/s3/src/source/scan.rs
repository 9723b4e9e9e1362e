//! Reads a slice: lists, fetches the next objects while it frames the present one, and lists again.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::Arc;

use slicework_connector::{Batch, Context, Error, Limit, Progress, Report, Result, unblock};
use tokio_util::sync::DropGuard;

use super::S3Source;
use super::fetch::{EXTENTS, Fault, Fetcher};
use super::ledger::{Due, Ledger};
use super::listing::Listing;
use super::plan::Share;
use super::unit::{self, Step, Unit};

/// The most objects that are fetched at once.
const MAX_STARTED: usize = 64;
/// About what a request in flight takes, with its connection.
const REQUEST_BYTES: u64 = 32 << 10;

pub struct Scan {
    source: S3Source,
    report: Report,
    ledger: Ledger,
    listing: Listing,
    /// Units go from each of these queues to the next, in the order listed.
    due: VecDeque<Due>,
    started: VecDeque<Unit>,
    steps: VecDeque<Step>,
    /// All that the listing had is read, and what it lacked is forgotten.
    is_swept: bool,
    /// Why the listing is out of date. It is told when the pass ends, and the next reader lists again.
    stale: Option<Error>,
    has_mentioned_own_output: bool,
    fetcher: Arc<Fetcher>,
    _fetching: DropGuard,
}

impl Scan {
    pub fn new(source: S3Source, share: Share, from: &Progress, context: Context) -> Self {
        let (fetcher, _fetching) = Fetcher::new(source.scope.clone(), context.memory_bytes);
        Self {
            ledger: Ledger::new(&source.scope, share, from),
            source,
            report: context.report,
            listing: Listing::default(),
            due: VecDeque::new(),
            started: VecDeque::new(),
            steps: VecDeque::new(),
            is_swept: false,
            stale: None,
            has_mentioned_own_output: false,
            fetcher,
            _fetching,
        }
    }

    pub async fn read(&mut self, limit: Limit) -> Result<Option<Batch>> {
        loop {
            while let Some(step) = self.steps.pop_front() {
                if let Some(batch) = self.account_for(step)? {
                    return Ok(Some(batch));
                }
            }
            self.start_more();
            // While what is started arrives, there is time to list.
            if self.due.is_empty() && !self.listing.is_complete && !self.started.front().is_some_and(Unit::has_arrived)
            {
                self.list_more().await?;
            } else if let Some(first) = self.started.front_mut() {
                first.arrive().await;
                let (mut started, format) = (take(&mut self.started), self.source.format.clone());
                (self.steps, self.started) =
                    unblock(move || (unit::frame(&mut started, &*format, limit), started)).await;
            } else if !replace(&mut self.is_swept, true) {
                let progress = self.ledger.sweep(&self.source.scope, &self.report);
                if !progress.is_empty() {
                    return Ok(Some(Batch { progress, ..Batch::empty() }));
                }
            } else if !self.begin_again().await? {
                return Ok(None);
            }
        }
    }

    async fn list_more(&mut self) -> Result<()> {
        let scope = &self.source.scope;
        for object in self.listing.next_page(scope).await? {
            self.ledger.list(scope, &object, &mut self.due);
        }
        if self.listing.has_met_own_output && !replace(&mut self.has_mentioned_own_output, true) {
            self.report.warn(format_args!("{} holds this ingest's own output, which is not read", scope.url()));
        }
        if self.listing.has_matched && self.ledger.problem().is_none() {
            self.report.flowing();
        }
        Ok(())
    }

    /// Starts as many units as fit in memory, whichever of them is being read.
    fn start_more(&mut self) {
        // Less what one more unit adds, and what the last extent of the one being read has over the others.
        let room = EXTENTS * self.fetcher.extent_bytes - self.fetcher.extent_bytes * 3 / 2;
        let with = |peak: u64, unit: &Unit| (peak + unit.waiting_bytes()).max(unit.reading_bytes()) + REQUEST_BYTES;
        let mut peak = self.started.iter().fold(0, with);
        while self.started.len() < MAX_STARTED
            && peak <= room
            && let Some(due) = self.due.pop_front()
        {
            let unit = Unit::start(due, &self.fetcher);
            peak = with(peak, &unit);
            self.started.push_back(unit);
        }
    }

    fn account_for(&mut self, Step { name, count, outcome }: Step) -> Result<Option<Batch>> {
        match outcome {
            Ok((mut batch, bookmark)) => {
                self.ledger.advance(name, count, bookmark, &mut batch.progress);
                if self.listing.is_complete && self.source.follow.is_none() {
                    self.report.work(self.ledger.work.done, self.ledger.work.total);
                }
                Ok(Some(batch))
            }
            Err(Fault::Unreadable(error)) => {
                self.ledger.set_aside(name, error);
                Ok(None)
            }
            // The pass goes on: a new listing would not show which other objects have gone unread.
            Err(Fault::Gone(error)) => {
                self.ledger.report_loss(&self.source.scope, &name, &self.report);
                self.stale.get_or_insert(error);
                Ok(None)
            }
            Err(Fault::General(error)) => Err(error),
        }
    }

    /// After a pass, waits for the next. `false`: there is none.
    async fn begin_again(&mut self) -> Result<bool> {
        if let Some(error) = self.stale.take() {
            return Err(error);
        }
        let unmatched = || format!("there is no object under {}", self.source.scope.url());
        let problem = self.ledger.problem().or_else(|| (!self.listing.has_matched).then(unmatched));
        let Some(pause) = self.source.follow else {
            return problem.map_or(Ok(false), |problem| Err(Error::fatal(problem)));
        };
        match problem {
            Some(problem) => self.report.waiting(problem),
            None => self.report.flowing(),
        }
        tokio::time::sleep(pause).await;
        (self.listing, self.is_swept) = (Listing::default(), false);
        Ok(true)
    }
}
