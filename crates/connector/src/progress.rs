use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// How far each unit of a source has got: a number range, a file, a byte range of one.
///
/// It only grows, so two owners of one slice can merge theirs in any order. Copies share their marks until one
/// changes, since every slice of an ingest opens with all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress(Arc<BTreeMap<String, Option<Mark>>>);

/// How far one unit has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Records from the unit's own start, filtered and dead-lettered ones included.
    pub count: u64,
    /// Whatever lets the source resume there without rereading.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cursor: String,
}

impl Progress {
    /// The mark of `unit`.
    pub fn get(&self, unit: &str) -> Option<&Mark> {
        self.0.get(unit)?.as_ref()
    }

    /// Every unit whose name starts with `prefix`, in order.
    pub fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Mark)> {
        let from = (std::ops::Bound::Included(prefix), std::ops::Bound::Unbounded);
        let units = self.0.range::<str, _>(from).take_while(move |(unit, _)| unit.starts_with(prefix));
        units.filter_map(|(unit, mark)| Some((unit.as_str(), mark.as_ref()?)))
    }

    /// Moves `unit` to `mark`, unless it has got further already.
    pub fn advance(&mut self, unit: impl Into<String>, mark: Mark) {
        let known = Arc::make_mut(&mut self.0).entry(unit.into()).or_default();
        if known.as_ref().is_none_or(|known| known.count <= mark.count) {
            *known = Some(mark);
        }
    }

    /// Drops the mark of a unit that is gone for good. At worst that costs duplicates.
    pub fn forget(&mut self, unit: impl Into<String>) {
        Arc::make_mut(&mut self.0).insert(unit.into(), None);
    }

    /// Adds what `later` says, keeping the greater count of each unit.
    pub fn merge(&mut self, later: Progress) {
        for (unit, mark) in Arc::unwrap_or_clone(later.0) {
            match mark {
                Some(mark) => self.advance(unit, mark),
                None => self.forget(unit),
            }
        }
    }

    /// Each unit that it speaks of, with `None` for those to forget.
    pub fn changes(&self) -> impl Iterator<Item = (&str, Option<&Mark>)> {
        self.0.iter().map(|(unit, mark)| (unit.as_str(), mark.as_ref()))
    }

    /// Removes every trace of `unit`.
    pub fn remove(&mut self, unit: &str) {
        Arc::make_mut(&mut self.0).remove(unit);
    }

    /// How many units it speaks of.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it speaks of no unit.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(unit: &str, count: u64) -> Progress {
        let mut progress = Progress::default();
        progress.advance(unit, Mark { count, cursor: count.to_string() });
        progress
    }

    #[test]
    fn a_stale_owner_cannot_move_a_unit_back() {
        let mut progress = at("a", 9);
        progress.merge(at("a", 4));
        progress.merge(at("b", 1));
        let counts: Vec<_> = progress.starting_with("").map(|(unit, mark)| (unit, mark.count)).collect();
        assert_eq!(counts, [("a", 9), ("b", 1)]);
    }
}
