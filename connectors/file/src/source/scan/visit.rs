//! The turn of the queue's first unit: opening its file, making sure of it, and stepping through it.

use std::fs::File;
use std::io::{self, ErrorKind::NotFound};
use std::sync::Arc;
use std::time::{Duration, Instant};

use slicework_connector::{Batch, Limit, Result};

use super::Scan;
use crate::source::identity::{self, FileKey};
use crate::source::turn::{Step, Turn, unreadable};
use crate::source::unit::UnitKey;

/// When following, a file yields to the others after this long.
const TURN_TIME: Duration = Duration::from_millis(500);
/// A file that is never where it was just listed is a fault, not a rename.
const MAX_MISSES: u32 = 5;

impl Scan {
    /// Takes one step in the turn of the queue's first unit.
    pub(super) fn visit(&mut self, key: UnitKey, limit: Limit) -> Result<Option<Batch>> {
        let (started, follow) = (Instant::now(), self.watch.is_some());
        if self.deadline.is_none() {
            self.problems.remove(&key);
            if !self.begin(key).map_err(|error| unreadable(self.ledger.unit(key), &error))? {
                return Ok(None);
            }
        }
        let (turn, format) = (self.turn.as_mut().expect("it has begun"), self.ledger.source.format.clone());
        let unit = self.ledger.unit(key);
        let (before, work_before) = (unit.bookmark.clone(), unit.work());
        let step = turn.step(unit, &*format, follow, limit)?;
        self.work.done = (self.work.done + unit.work().done).saturating_sub(work_before.done).min(self.work.total);
        unit.misses = if matches!(step, Step::Rewritten) { unit.misses + 1 } else { 0 };
        if unit.bookmark != before {
            self.ledger.save(key);
        }
        match step {
            Step::Records(batch) => {
                // Resuming a compressed file is slow, and must stay a small part of its turn.
                let time = TURN_TIME.max(10 * started.elapsed());
                if *self.deadline.get_or_insert(started + time) <= started && follow {
                    self.yield_turn(key);
                }
                return Ok(Some(batch));
            }
            Step::End => self.end_turn(),
            Step::Rewritten => (self.turn, self.deadline) = (None, None),
        }
        Ok(None)
    }

    /// Checks that the file is what the unit knew. False: the queue or the unit has changed instead.
    fn begin(&mut self, key: UnitKey) -> io::Result<bool> {
        if self.turn.as_mut().is_some_and(|turn| turn.key == key && turn.can_resume()) {
            return Ok(true);
        }
        self.turn = None;
        if self.ledger.unit(key).sighting.is_none() {
            self.end_turn();
            return Ok(false);
        }
        if self.ledger.unit(key).misses >= MAX_MISSES {
            self.ledger.unit(key).misses = 0;
            return Err(io::Error::other("it changes each time that it is read"));
        }
        let Some(file) = self.open(key)? else {
            self.ledger.unit(key).misses += 1;
            return Ok(self.after_survey(key));
        };
        let turn = Turn::begin(key, file.clone())?;
        let is_part = !key.is_whole() || self.ledger.unit(key).bookmark.stop.is_some();
        // A survey may be due because another part of the file has found a cut void.
        if is_part && (self.needs_survey || !self.ledger.still_cut(key.file, &file)?) {
            self.again.insert(key);
            return Ok(self.after_survey(UnitKey::whole(key.file)));
        }
        if self.start_over_if_rewritten(key, &file)? {
            return Ok(false);
        }
        let unit = &self.ledger.units[&key];
        let original = unit.sighting.as_ref().and_then(|sighting| sighting.original);
        if let Some(original) = original.map(UnitKey::whole).filter(|_| unit.bookmark.read.length == 0)
            && let Some(is_begun) = self.ledger.units.get(&original).map(|log| log.count > 0)
            && let Ok(Some(log)) = self.open(original)
        {
            let must_wait = self.watch.is_some() && self.ledger.suspect_copy(key, &file, &log)?;
            if is_begun && self.start_over_if_rewritten(original, &log)? {
                self.again.insert(original);
                return Ok(false);
            }
            if must_wait {
                self.end_turn();
                return Ok(false);
            }
        }
        self.turn = Some(turn);
        Ok(true)
    }

    /// Whether it was. The copy that holds the rest of its old content goes first in the queue.
    fn start_over_if_rewritten(&mut self, key: UnitKey, file: &File) -> io::Result<bool> {
        let unit = self.ledger.unit(key);
        if unit.continues_in(file, self.watch.is_some())? {
            return Ok(false);
        }
        self.work.done = self.work.done.saturating_sub(unit.work().done);
        if let Some(copy) = self.ledger.start_over(key, file, &mut self.rotated_names)? {
            self.queue.push_front(copy);
        }
        Ok(true)
    }

    /// `None`: it is not where it was listed.
    fn open(&mut self, key: UnitKey) -> io::Result<Option<Arc<File>>> {
        let unit = self.ledger.unit(key);
        let (None, Some(sighting)) = (&unit.handle, &unit.sighting) else {
            return Ok(unit.handle.clone());
        };
        let file = match identity::open(&sighting.file.path) {
            Err(error) if error.kind() == NotFound => return Ok(None),
            opened => Arc::new(opened?),
        };
        if FileKey::of(&file.metadata()?) != sighting.file.native_key {
            return Ok(None);
        }
        if self.watch.is_some() {
            unit.handle = Some(file.clone());
            self.handles.push_back(key);
        }
        if self.handles.len() > self.max_handles
            && let Some(oldest) = self.handles.pop_front()
        {
            self.ledger.unit(oldest).handle = None;
        }
        Ok(Some(file))
    }

    /// Ends the turn, for `key` to have one once the files are listed again.
    fn after_survey(&mut self, key: UnitKey) -> bool {
        self.needs_survey = true;
        self.again.insert(key);
        self.end_turn();
        false
    }

    /// Puts off the rest of a turn, and with it the later files of the same log.
    fn yield_turn(&mut self, key: UnitKey) {
        let log = |key: &UnitKey| self.ledger.units[key].sighting.as_ref().map(|file| file.log());
        let same_log = self.queue.iter().take_while(|other| log(other) == log(&key)).count();
        self.again.extend(self.queue.drain(..same_log));
        self.deadline = None;
    }

    pub(super) fn end_turn(&mut self) {
        self.queue.pop_front();
        self.deadline = None;
    }
}
