//! How a live feed moves, which is the reverse of any other slice: the next owner listens first, and the last one
//! is told to stop only once the next is receiving. And which host stands by. It is part of [`decide`](super::decide).

use slicework_feed::{Reception, Role};
use slicework_placement::{HostName, Reason, Stance};

use super::decide::Slot;
use super::records::Phase;
use super::seat::Seat;
use crate::catalog::StoredIngest;
use crate::feeds::Standing;
use crate::supervisor::IngestId;

/// The host that must have `ingest` next, whatever its load: no owner is left, and only this one gets the records.
pub(super) fn last_listener<'a>(ingest: &StoredIngest, seats: &[Seat<'a>]) -> Option<&'a HostName> {
    if !ingest.live || ingest.pinned_to.is_some() || seats.iter().any(|seat| owned(seat, ingest).is_some()) {
        return None;
    }
    let was_heir = |seat: &Seat<'_>| seat.current.is_none() && has_role(seat, ingest, Role::Heir);
    let next = seats.iter().find(|seat| is_heir(seat, ingest) || was_heir(seat));
    let next = next.or_else(|| seats.iter().find(|seat| stands_by(seat, ingest)))?;
    (next.stance != Stance::Leaving && is_receiving(next, ingest)).then_some(next.name)
}

/// The host that should have `ingest` if it can: the heir of a move under way, else an owner that may stay, else
/// the standby, which already has the records.
pub(super) fn incumbent<'a>(ingest: &StoredIngest, seats: &[Seat<'a>]) -> Option<&'a HostName> {
    let is_stuck = |seat: &&Seat<'_>| {
        standing(seat, ingest).is_some_and(|one| matches!(one.reception, Reception::Connecting(Some(_))))
    };
    // One that has orders comes before one that has just returned without any.
    let owner = seats.iter().filter(|seat| owned(seat, ingest).is_some()).min_by_key(|seat| seat.current.is_none());
    let staying = owner.filter(|owner| matches!(owner.stance, Stance::Open | Stance::Cordoned));
    let heir = seats.iter().find(|seat| seat.stance == Stance::Open && is_heir(seat, ingest));
    let heir = heir.filter(|heir| staying.is_none() || !is_stuck(heir));
    // A cordoned host takes nothing new, unless it alone has the records.
    let may_take = |seat: &Seat<'_>| seat.stance == Stance::Open || seat.stance == Stance::Cordoned && owner.is_none();
    let standby = || seats.iter().find(|seat| may_take(seat) && stands_by(seat, ingest));
    heir.or(staying).or_else(standby).map(|seat| seat.name)
}

/// Adds to the orders for a feed that belongs on `slot.host`. `is_held` says where a slice of it may still run.
pub(super) fn arrange(slot: &Slot<'_>, seats: &mut [Seat<'_>], is_held: impl Fn(&HostName) -> bool) {
    let (ingest, id) = (slot.ingest, slot.ingest.id());
    let Some(home) = seats.iter().position(|seat| Some(seat.name) == slot.host).filter(|_| slot.copy.is_none()) else {
        return;
    };
    let has_arrived = seats[home].orders.run.get(&id, 0).is_some();
    // What it said as a standby may be out of date.
    let is_ready = has_role(&seats[home], ingest, Role::Heir) && is_receiving(&seats[home], ingest);
    let mut others = Vec::from_iter(seats.iter_mut().filter(|seat| Some(seat.name) != slot.host));
    if !has_arrived && others.iter().any(|seat| is_held(seat.name)) {
        for seat in others.into_iter().filter(|_| !is_ready) {
            if let Some((owned, reason)) = owned(seat, ingest) {
                seat.orders.run.insert(owned, 0, reason);
            }
        }
        return;
    }
    if !ingest.standby || ingest.pinned_to.is_some() {
        return;
    }
    others.retain(|seat| !is_held(seat.name) && seat.can_run(ingest));
    others.retain(|seat| seat.stance == Stance::Open || seat.stance == Stance::Cordoned && stands_by(seat, ingest));
    let burden = |seat: &Seat<'_>| {
        let standbys = seat.current.map_or(0, |orders| orders.value.standby.len()).max(seat.orders.standby.len());
        (!stands_by(seat, ingest), seat.orders.position.is_some(), standbys + seat.orders.run.len())
    };
    if let Some(seat) = others.into_iter().min_by_key(|seat| burden(seat)) {
        seat.orders.standby.insert(id);
    }
}

/// What `seat` reports of the feed.
pub(super) fn standing<'a>(seat: &Seat<'a>, ingest: &StoredIngest) -> Option<&'a Standing> {
    seat.report?.value.feeds.get(&ingest.incarnation)
}

/// The generation of `ingest` that `seat` is ordered to run, or runs for want of orders.
fn owned<'a>(seat: &Seat<'a>, ingest: &StoredIngest) -> Option<(&'a IngestId, Reason)> {
    match seat.current {
        Some(orders) => orders.value.run.named(&ingest.name).next().map(|(id, _, reason)| (id, *reason)),
        None => {
            let mut reported = seat.report?.value.slices.named(&ingest.name);
            reported.find(|(_, _, phase)| **phase == Phase::Running).map(|(id, ..)| (id, Reason::Stays))
        }
    }
}

fn is_heir(seat: &Seat<'_>, ingest: &StoredIngest) -> bool {
    seat.current.is_some_and(|orders| orders.value.reserved.named(&ingest.name).next().is_some())
}

fn has_role(seat: &Seat<'_>, ingest: &StoredIngest, role: Role) -> bool {
    standing(seat, ingest).is_some_and(|standing| standing.role == Some(role))
}

fn is_receiving(seat: &Seat<'_>, ingest: &StoredIngest) -> bool {
    standing(seat, ingest).is_some_and(|standing| standing.reception == Reception::Receiving)
}

fn stands_by(seat: &Seat<'_>, ingest: &StoredIngest) -> bool {
    match seat.current {
        Some(orders) => orders.value.standby.iter().any(|id| id.incarnation == ingest.incarnation),
        None => has_role(seat, ingest, Role::Standby),
    }
}
