//! Becoming the owner and ceasing to be, and the notes that go between hosts.

use slicework_connector::{Mark, Progress};

use super::State;
use crate::Role;
use crate::clock::{Millis, spell};
use crate::splice::{Answer, Fingerprint, Note, Numbering, Question, Said};

/// The unit of progress whose count is the time until which all that the feed sent is safe. Its cursor says since
/// when that is only in the owner's spool.
const LISTENED: &str = "@listened";
/// The unit whose cursor is the last fingerprint of an owner that has stopped.
const LAST_WORDS: &str = "@handover";

pub(crate) fn last_words(progress: &Progress) -> Option<Fingerprint> {
    serde_json::from_str(&progress.get(LAST_WORDS)?.cursor).ok()
}

impl State {
    pub fn own(&mut self, progress: Progress, last_words: Option<Fingerprint>, now: Millis) {
        if self.owner_since.is_some() {
            return;
        }
        if let Some((last, answer)) =
            last_words.as_ref().and_then(|last| Some((last, answer_to(self.numbering, last)?)))
        {
            self.follower.hear_last(last, answer, &self.history);
            let was_deaf =
                |since: &Millis| answer.run.is_none() && answer.heard > answer.probe && last.last_arrival < *since;
            if let Some(since) = self.connected_since.filter(was_deaf) {
                let from = last.last_arrival.max(last.connected_since.unwrap_or(last.owner_since));
                self.report.gap(spell(from), spell(since), "the last owner's connection had fallen silent");
            }
        }
        self.follower.stop_following(self.spool.end);
        let cause = "no host was listening".to_owned();
        match (progress.get(LISTENED).map(|mark| mark.count), self.connected_since) {
            (Some(until), Some(since)) if until < since => self.report.gap(spell(until), spell(since), cause),
            (Some(until), None) => self.deaf = Some((until.max(self.stopped_listening), cause)),
            _ => {}
        }
        if let Some(Mark { count, cursor }) = progress.get(LISTENED).filter(|_| !self.has_adopted)
            && let until = self.connected_since.map_or(*count, |since| since.min(*count))
            && let Some(since) = cursor.parse().ok().filter(|since| *since < until)
        {
            self.report.gap(
                spell(since),
                spell(until),
                "these are in the last owner's spool, and come only once that host runs",
            );
        }
        self.latest.merge(progress);
        self.owner_since = Some(now);
    }

    /// Whether all the records have arrived here that an owner's last words speak of.
    pub fn has_heard(&self, last: &Fingerprint) -> bool {
        let run = answer_to(self.numbering, last).and_then(|answer| answer.run);
        run.is_none_or(|run| run.follower_first + run.count <= self.spool.end)
    }

    pub fn disown(&mut self, now: Millis) -> Progress {
        let mut progress = self.checkpoint(now);
        if self.role == Some(Role::Heir) {
            return progress;
        }
        if let Some(last) = self.fingerprint(true).filter(|last| !last.answers.is_empty()) {
            let count = now.max(self.latest.get(LAST_WORDS).map_or(0, |mark| mark.count + 1));
            let cursor = serde_json::to_string(&last).expect("a fingerprint is plain data");
            progress.advance(LAST_WORDS, Mark { count, cursor });
        }
        if self.owner_since.take().is_some() {
            self.follower.stop_following(self.spool.end);
        }
        self.end = None;
        progress
    }

    pub fn checkpoint(&self, now: Millis) -> Progress {
        let heard = match (&self.deaf, self.connected_since) {
            (Some((since, _)), _) => *since,
            (None, Some(_)) => now,
            (None, None) => self.stopped_listening.max(self.owner_since.unwrap_or_default()),
        };
        let mut progress = Progress::default();
        if self.owner_since.is_some() {
            let count = self.spool.at_risk_since().map_or(heard, |since| since.min(heard));
            let backlog =
                self.hashes.filter(|_| self.spool.has_spilled()).map(|_| self.history.arrival(self.spool.delivered));
            let cursor = backlog.filter(|since| *since > 0).map(|since| since.to_string()).unwrap_or_default();
            progress.advance(LISTENED, Mark { count, cursor });
        }
        progress
    }

    pub fn note(&mut self) -> Option<Note> {
        let said = self.fingerprint(false).map(Said::Owner).or_else(|| {
            (self.recovered && (self.role.is_some() || self.is_following())).then(|| {
                Said::Follower(Question {
                    numbering: self.numbering,
                    is_heir: self.role == Some(Role::Heir),
                    active: self.connected_since.is_some() || self.role != Some(Role::Heir) && self.is_following(),
                    ..self.follower.ask(&self.history)
                })
            })
        });
        Some(Note { said: said?, objection: self.standby.objection.clone() })
    }

    pub fn hear(&mut self, notes: Vec<Note>, now: Millis) {
        let objections = notes.iter().filter_map(|note| note.objection.clone());
        self.standby.objection = objections.chain(self.standby.objection.take()).max();
        self.others = notes.into_iter().map(|note| note.said).collect();
        if self.owner_since.is_none() {
            self.notice_miss();
            self.standby.hear(owner_among(&self.others), now);
            self.follow(now);
        }
    }

    pub fn has_heir(&self) -> bool {
        self.questions().any(|question| question.is_heir && question.active)
    }

    pub(super) fn follow(&mut self, now: Millis) {
        if let Some(owner) = owner_among(&self.others)
            && self.follower.hear(owner, answer_to(self.numbering, owner), &self.history, now)
            && self.connected_since.is_some()
        {
            self.standby.records_differed(now);
        }
    }

    pub(super) fn is_following(&self) -> bool {
        !self.follower.is_settled(self.spool.end)
    }

    pub(super) fn questions(&self) -> impl Iterator<Item = &Question> {
        questions_among(&self.others)
    }

    fn fingerprint(&mut self, last: bool) -> Option<Fingerprint> {
        let (owner_since, questions) = (self.owner_since?, questions_among(&self.others));
        let answers = Vec::from_iter(questions.map(|question| self.witness.answer(question, &self.history, last)));
        let quiet = Fingerprint {
            numbering: self.numbering,
            owner_since,
            connected_since: self.connected_since,
            dropped: self.dropped,
            ..Fingerprint::default()
        };
        // With nobody to read it, it should not change.
        if answers.is_empty() {
            return Some(quiet);
        }
        let (durable, last_arrival) = (self.spool.delivered, self.last_arrival);
        let durable_arrival = self.history.arrival_before(durable);
        Some(Fingerprint { last_arrival, durable, durable_arrival, answers, ..quiet })
    }
}

/// Of two owners, the later.
pub(super) fn owner_among(others: &[Said]) -> Option<&Fingerprint> {
    let owners = others.iter().filter_map(|said| if let Said::Owner(owner) = said { Some(owner) } else { None });
    owners.max_by_key(|owner| owner.owner_since)
}

fn questions_among(others: &[Said]) -> impl Iterator<Item = &Question> {
    others.iter().filter_map(|said| if let Said::Follower(question) = said { Some(question) } else { None })
}

fn answer_to(numbering: Numbering, owner: &Fingerprint) -> Option<&Answer> {
    owner.answers.iter().find(|answer| answer.to == numbering)
}
