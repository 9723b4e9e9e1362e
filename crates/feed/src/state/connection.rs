//! When to connect and to close, and the gaps in between.

use std::sync::Arc;

use slicework_connector::ErrorKind;

use super::{State, owner_among};
use crate::clock::{MARGIN, Millis, spell};
use crate::listener::{Ending, Tap};
use crate::splice::Question;
use crate::{Reception, Role};

/// How long an owner listens on for its followers' sake, once it is told to stop.
const LINGER: Millis = 5000;

impl State {
    pub fn assign(&mut self, role: Option<Role>, now: Millis) {
        if std::mem::replace(&mut self.role, role) != role {
            self.role_since = now;
        }
    }

    pub fn start_listening(&mut self, now: Millis, memory_bytes: usize) -> Option<Arc<Tap>> {
        let is_wanted = match self.role? {
            // A server that allows one connection may just have given ours to the heir.
            Role::Heir if self.owner_since.is_some() && self.has_heir() => now >= self.stopped_listening + LINGER,
            Role::Heir => true,
            Role::Standby => self.standby.may_connect(now),
        };
        let is_roomy = self.spool.disk_bytes() <= self.max_disk_bytes / 10 * 9 && self.has_room(memory_bytes);
        let tap = self.tap.clone().filter(|_| is_wanted && is_roomy && self.end.is_none());
        self.listening = tap.is_some();
        tap
    }

    pub fn connected(&mut self, now: Millis) {
        (self.connected_since, self.first_missed, self.is_redialing) = (Some(now), None, false);
        self.standby.connected(now);
        self.report.flowing();
        if let Some((from, cause)) = self.deaf.take().filter(|_| self.owner_since.is_some()) {
            self.report.gap(spell(from), spell(now), cause);
        }
    }

    /// One connection has taken another's place, with an overlap.
    pub fn reconnected(&mut self, now: Millis) {
        self.follower.connection_ended(self.spool.end);
        self.connected(now);
    }

    pub fn should_close(&self, now: Millis, memory_bytes: usize) -> Option<Ending> {
        if self.spool.disk_bytes() >= self.max_disk_bytes || self.disk_fault.is_some() && !self.has_room(memory_bytes) {
            return Some(Ending::SpoolFull);
        }
        let closes = match (self.role, self.owner_since) {
            (Some(Role::Heir), _) => false,
            (Some(Role::Standby), _) => self.standby.stands_down(now).is_some(),
            (None, None) => true,
            (None, Some(since)) => {
                let is_deposed = owner_among(&self.others).is_some_and(|other| other.owner_since > since);
                let needs_more = |question: &Question| match question.is_heir {
                    true => !question.probe.hashes.is_empty() && !self.witness.has_found(question),
                    false => question.active,
                };
                is_deposed || now >= self.role_since + LINGER || !self.questions().any(needs_more)
            }
        };
        closes.then_some(Ending::Closed)
    }

    pub fn stop_listening(&mut self, ending: Ending, now: Millis) {
        self.follower.connection_ended(self.spool.end);
        self.notice_freeze(now);
        let connected = self.connected_since.take();
        (self.listening, self.stopped_listening) = (false, connected.map_or(self.stopped_listening, |_| now));
        if matches!(ending, Ending::Faulted(_)) {
            self.dropped = connected.or(self.dropped);
        }
        let owns = self.owner_since.is_some();
        let (since, cause) = match ending {
            Ending::Closed => return,
            Ending::Completed if owns => return self.end = Some(Ok(())),
            Ending::Faulted(error) if owns && error.kind != ErrorKind::Transient => return self.end = Some(Err(error)),
            Ending::SpoolFull => {
                let cause = self.disk_fault.as_deref().unwrap_or("the sink is behind; see --spool");
                (now, format!("the spool is full: {cause}"))
            }
            Ending::Completed => (now, "the feed has ended".to_owned()),
            // A connection may have been dead ever since its last record.
            Ending::Faulted(error) => match connected.filter(|_| !self.has_heir()) {
                // What came just after a freeze had been waiting in the socket.
                Some(since) if now < self.frozen.1 + LINGER => {
                    (since.max(self.frozen.0.min(self.last_arrival)), error.message)
                }
                Some(since) => (since.max(self.last_arrival), error.message),
                None => (now, error.message),
            },
        };
        if self.role == Some(Role::Standby) {
            self.standby.failed(&cause, now);
        }
        self.report.waiting(&cause);
        self.deaf.get_or_insert((since, cause));
    }

    pub(super) fn notice_freeze(&mut self, now: Millis) {
        let before = std::mem::replace(&mut self.last_tick, now);
        if before > 0 && now > before + MARGIN {
            self.frozen = (before, now);
        }
    }

    pub fn reception(&self, now: Millis) -> Reception {
        if let Some(reason) = self.standby.stands_down(now).filter(|_| self.role == Some(Role::Standby)) {
            return Reception::StoodDown(reason.to_owned());
        }
        // A first try may fail by chance.
        let trouble = |cause: Option<String>| Reception::Connecting(cause.filter(|_| now >= self.role_since + LINGER));
        let Some(since) = self.connected_since else { return trouble(self.report.condition().waiting) };
        let is_quiet = owner_among(&self.others).is_none_or(|owner| owner.last_arrival < since + MARGIN);
        match now.saturating_sub(since) / MARGIN {
            _ if self.is_unproven_heir() => trouble(Some("its connection shows no life".into())),
            1.. if self.last_arrival >= since && !self.is_behind() => Reception::Receiving,
            2.. if is_quiet => Reception::Receiving,
            2.. => trouble(Some("it is connected, and gets none of the owner's records".into())),
            _ => Reception::Connecting(None),
        }
    }

    /// Notes the first record that the owner has had since this connection showed life.
    pub(super) fn notice_miss(&mut self) {
        let theirs = owner_among(&self.others).map(|owner| owner.last_arrival);
        self.first_missed = self.first_missed.or(theirs.filter(|theirs| *theirs >= self.last_life() + MARGIN));
    }

    /// Tuning again replaces a follower's connection with an overlap, which loses nothing if it was only quiet.
    pub(super) fn redial_in_doubt(&mut self, now: Millis) {
        let Some(since) = self.connected_since.filter(|_| !self.is_redialing) else { return };
        // One that never had a record may be all that the server gives a second client.
        let has_stalled = self.last_arrival >= since && self.is_behind();
        if has_stalled || self.is_unproven_heir() && now >= self.role_since + MARGIN {
            (self.is_redialing, self.tap) = (true, self.tap.as_deref().cloned().map(Arc::new));
        }
    }

    /// Missing one record is no sign, as each connection may get heartbeats of its own.
    fn is_behind(&self) -> bool {
        let missed = owner_among(&self.others).zip(self.first_missed);
        missed.is_some_and(|(owner, first)| owner.last_arrival >= first + MARGIN)
    }

    /// A standby's connection may have died unnoticed, so it must show life before the owner is let go. Nor may
    /// the owner go while that connection is being replaced, which can fail.
    fn is_unproven_heir(&self) -> bool {
        let follows = self.role == Some(Role::Heir) && self.owner_since.is_none();
        let is_in_doubt = self.last_life() < self.role_since || self.is_redialing;
        follows && is_in_doubt && owner_among(&self.others).is_some()
    }

    fn last_life(&self) -> Millis {
        self.last_arrival.max(self.connected_since.unwrap_or_default())
    }

    pub fn is_idle(&self) -> bool {
        self.role.is_none() && !self.listening && self.owner_since.is_none() && !self.is_following()
    }
}
