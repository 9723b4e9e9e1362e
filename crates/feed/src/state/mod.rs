//! All that a host knows of a feed, and what follows from it. It does no I/O, and is told the time.

mod connection;
mod ownership;

use std::sync::Arc;

pub(crate) use ownership::last_words;
use ownership::owner_among;
use slicework_connector::{Batch, Mark, Progress, Report, Result};

use crate::Role;
use crate::clock::{Millis, spell};
use crate::listener::Tap;
use crate::parcel::Parcel;
use crate::splice::{Follower, History, Numbering, Said, Verdict, Witness};
use crate::spool::Spool;
use crate::standby::Standby;

/// How long a follower that is let go waits, at the least, for the owner to deliver its records.
const SETTLING: Millis = 3500;

pub(crate) struct State {
    pub spool: Spool,
    pub max_disk_bytes: u64,
    pub recovered: bool,
    pub flushing: bool,
    pub hurries: bool,
    pub disk_fault: Option<String>,
    pub tap: Option<Arc<Tap>>,
    pub role: Option<Role>,
    /// Whether there is a connection, or an attempt at one.
    pub listening: bool,
    /// The progress of the last records to arrive.
    pub latest: Progress,
    /// How the source has ended, if it has.
    pub end: Option<Result<()>>,
    pub owner_since: Option<Millis>,
    report: Report,
    role_since: Millis,
    connected_since: Option<Millis>,
    /// When the last connection began that the server has ended.
    dropped: Option<Millis>,
    last_arrival: Millis,
    /// When the owner was first heard to get a record after that.
    first_missed: Option<Millis>,
    /// Whether it is replacing a connection that showed no life.
    is_redialing: bool,
    stopped_listening: Millis,
    /// When this process was last seen to run, and the last time for which it did not.
    last_tick: Millis,
    frozen: (Millis, Millis),
    /// Whether it took over a spool.
    has_adopted: bool,
    /// Since when this host has not been hearing the feed, and why.
    deaf: Option<(Millis, String)>,
    others: Vec<Said>,
    numbering: Numbering,
    /// How many records' hashes to keep. `None`: there is nobody to splice with.
    hashes: Option<usize>,
    history: History,
    follower: Follower,
    witness: Witness,
    standby: Standby,
}

impl State {
    pub fn new(report: Report, max_disk_bytes: u64, hashes: Option<usize>) -> Self {
        Self {
            spool: Spool::default(),
            max_disk_bytes,
            recovered: false,
            flushing: false,
            hurries: false,
            disk_fault: None,
            tap: None,
            role: None,
            listening: false,
            latest: Progress::default(),
            end: None,
            report,
            role_since: 0,
            owner_since: None,
            connected_since: None,
            dropped: None,
            last_arrival: 0,
            first_missed: None,
            is_redialing: false,
            stopped_listening: 0,
            last_tick: 0,
            frozen: (0, 0),
            has_adopted: false,
            deaf: None,
            others: Vec::new(),
            numbering: fastrand::u32(..),
            hashes,
            history: History::new(0, 0),
            follower: Follower::new(0),
            witness: Witness::default(),
            standby: Standby::default(),
        }
    }

    pub fn recover(&mut self, spool: Spool, progress: Progress) {
        self.history = History::new(spool.end, self.hashes.unwrap_or_default());
        self.has_adopted = spool.end > spool.delivered;
        (self.follower, self.spool, self.recovered) = (Follower::new(spool.end), spool, true);
        self.latest.merge(progress);
    }

    pub fn admit(&mut self, Batch { records, origin, flaws, progress: marks, .. }: Batch, now: Millis) {
        // Only the time of arrival means the same on every host and connection.
        let mut progress = Progress::default();
        for (unit, Mark { cursor, .. }) in marks.starting_with("") {
            let count = now.max(self.latest.get(unit).map_or(0, |mark| mark.count));
            progress.advance(unit, Mark { count, cursor: cursor.clone() });
        }
        self.latest.merge(progress.clone());
        (self.last_arrival, self.first_missed) = (now, None);
        if !records.is_empty() {
            self.hashes.inspect(|_| self.history.push(&records, now));
            self.spool.push(Parcel { first: self.spool.end, arrived: now, records, origin, flaws, progress });
        }
    }

    /// The verdict on record `number`, and the number up to which it holds.
    pub fn verdict(&self, number: u64) -> Option<(u64, Verdict)> {
        let own = (self.owner_since.is_some() && number < self.spool.end).then_some((self.spool.end, Verdict::Deliver));
        self.follower.verdict(number).or(own)
    }

    pub fn owes(&self) -> bool {
        matches!(self.verdict(self.spool.delivered), Some((_, Verdict::Deliver)))
    }

    pub fn release(&mut self, delivered: u64) {
        self.spool.release(delivered);
        self.follower.release(delivered);
    }

    pub fn has_room(&self, memory_bytes: usize) -> bool {
        self.spool.memory_bytes() <= memory_bytes + memory_bytes / 3
    }

    pub fn spilled(&mut self, fault: Option<String>, last: bool, now: Millis) {
        if let Some(fault) = fault.as_ref().filter(|_| self.disk_fault.is_none()) {
            self.report.warn(format_args!("cannot write the spool: {fault}"));
        }
        if let Some((fault, since)) = fault.as_ref().zip(self.spool.at_risk_since()).filter(|_| last) {
            self.report.gap(spell(since), spell(now), format!("records could not be spooled: {fault}"));
        }
        self.disk_fault = fault;
        self.spool.note_backlog(now);
        self.flushing &= !last;
    }

    pub fn tick(&mut self, now: Millis, has_reader: bool) {
        self.notice_freeze(now);
        if self.owner_since.is_some() {
            return self.report.lag(self.spool.end - self.spool.delivered);
        }
        self.follow(now);
        self.redial_in_doubt(now);
        if self.role.is_none() && !self.listening && now >= self.role_since + SETTLING {
            let owner = owner_among(&self.others).inspect(|owner| self.follower.entrust(owner, &self.history));
            if owner.is_none() || self.hurries {
                self.follower.stop_following(self.spool.end);
            }
        }
        while let Some((end, Verdict::Discard)) = self.verdict(self.spool.delivered).filter(|_| !has_reader) {
            self.release(end);
        }
    }
}
