//! Progress in the store.
//!
//! Each host writes *pages* of its own under an ingest's incarnation, and a reader merges every page,
//! keeping the greatest count of each unit. So a stale owner cannot move progress back, writers need
//! no lock, and a host saves an ingest with one put however many slices it runs.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use slicework_connector::{Gap, Mark, Progress};
use slicework_executor::Counts;
use slicework_store::{Entry, Store, StoreError, Transaction};

use crate::catalog::random_id;
use crate::stored::{decode, encode};

const PREFIX: &str = "progress/";
/// A page that has grown to this is left as it is, and the next change starts another.
const PAGE_BYTES: usize = 32 << 10;
const LARGEST_PAGE_BYTES: usize = 512 << 10;
/// Pages are folded when there are this many more than twice what their content needs.
const SPARE_PAGES: usize = 16;
/// A page with fewer marks and tallies than this takes about as much to keep.
const LEAST_PAGE_LEN: usize = 64;

/// Some of an ingest's progress, or all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Page {
    /// `None` forgets a unit.
    pub marks: BTreeMap<String, Option<Mark>>,
    pub tallies: BTreeMap<usize, Tally>,
}

/// By what each is kept under: an incarnation, and for a copy its host.
pub(crate) type Journals = BTreeMap<String, Page>;

/// What a slice has done, on all the hosts that have run it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub counts: Counts,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
}

/// The page that a host is writing for one ingest.
pub(crate) struct Pen {
    incarnation: String,
    key: String,
    page: Page,
    /// What it has left behind since it last asked for a fold.
    pages_filled: usize,
    len_filled: usize,
    /// The length of all the ingest's progress, when that was last read.
    len_read: usize,
}

pub(crate) fn prefix(incarnation: &str) -> String {
    format!("{PREFIX}{incarnation}/")
}

pub(crate) async fn has_progress(store: &dyn Store, incarnation: &str) -> Result<bool, StoreError> {
    Ok(!read(store, incarnation).await?.marks.is_empty())
}

/// All the progress of an ingest.
pub(crate) async fn read(store: &dyn Store, incarnation: &str) -> Result<Page, StoreError> {
    merge(store.list(&prefix(incarnation)).await?)
}

/// The tallies of one incarnation's journals, or of all there are, in one reading. It skips the marks, which can be many.
pub(crate) async fn read_tallies(store: &dyn Store, incarnation: Option<&str>) -> Result<Journals, StoreError> {
    #[derive(Deserialize)]
    struct Tallies {
        tallies: BTreeMap<usize, Tally>,
    }
    let mut all = Journals::new();
    for entry in store.list(&incarnation.map_or(PREFIX.into(), prefix)).await? {
        let (journal, _page) = entry.key[PREFIX.len()..].rsplit_once('/').unwrap_or_default();
        let page = Page { tallies: decode::<Tallies>(&entry)?.tallies, ..Page::default() };
        all.entry(journal.to_owned()).or_default().merge(page);
    }
    Ok(all)
}

/// Like [`read`], and rewrites the pages as few if they have piled up.
pub(crate) async fn read_and_fold(store: &dyn Store, incarnation: &str) -> Result<Page, StoreError> {
    let entries = store.list(&prefix(incarnation)).await?;
    let pages = Vec::from_iter(entries.iter().map(|entry| (entry.key.clone(), entry.revision)));
    let all = merge(entries)?;
    if pages.len() > SPARE_PAGES + 2 * all.approximate_bytes() / PAGE_BYTES {
        // New pages come first, so a crash in between leaves only repeats.
        for (key, value) in Pen::new(incarnation).write(all.clone()) {
            store.commit(Transaction::default().put(key, value, None)).await?;
        }
        for (key, revision) in pages {
            store.commit(Transaction::default().guard(&key, Some(revision)).delete(key)).await?;
        }
    }
    Ok(all)
}

fn merge(entries: Vec<Entry>) -> Result<Page, StoreError> {
    let mut all = Page::default();
    // Keys sort by age among one host's pages, so a unit that it forgot stays forgotten.
    for entry in entries {
        all.merge(decode(&entry)?);
    }
    all.marks.retain(|_, mark| mark.is_some());
    Ok(all)
}

impl Tally {
    pub fn is_after(&self, other: &Self) -> bool {
        let age = |tally: &Self| (tally.counts.read, tally.gaps.last().map(|gap| gap.noticed));
        age(self) > age(other)
    }
}

impl Page {
    pub fn of(progress: &Progress) -> Self {
        Self {
            marks: progress.changes().map(|(unit, mark)| (unit.to_owned(), mark.cloned())).collect(),
            ..Self::default()
        }
    }

    pub fn into_parts(self) -> (Progress, BTreeMap<usize, Tally>) {
        let mut progress = Progress::default();
        for (unit, mark) in self.marks {
            if let Some(mark) = mark {
                progress.advance(unit, mark);
            }
        }
        (progress, self.tallies)
    }

    fn len(&self) -> usize {
        self.marks.len() + self.tallies.len()
    }

    fn approximate_bytes(&self) -> usize {
        let marks =
            self.marks.iter().map(|(unit, mark)| unit.len() + mark.as_ref().map_or(0, |mark| mark.cursor.len()) + 40);
        marks.chain(self.tallies.values().map(|tally| 100 + 300 * tally.gaps.len())).sum()
    }

    fn into_single_changes(self) -> impl Iterator<Item = Page> {
        let marks = self.marks.into_iter().map(|mark| Self { marks: [mark].into(), ..Self::default() });
        marks.chain(self.tallies.into_iter().map(|tally| Self { tallies: [tally].into(), ..Self::default() }))
    }

    pub fn merge(&mut self, later: Page) {
        for (unit, mark) in later.marks {
            let known = self.marks.entry(unit).or_default();
            if !matches!((&*known, &mark), (Some(known), Some(mark)) if known.count > mark.count) {
                *known = mark;
            }
        }
        for (slice, tally) in later.tallies {
            let known = self.tallies.entry(slice).or_default();
            if !known.is_after(&tally) {
                *known = tally;
            }
        }
    }
}

impl Pen {
    pub fn new(incarnation: &str) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let key = format!("{}{:016x}-{}", prefix(incarnation), now.as_micros(), random_id());
        Self {
            incarnation: incarnation.to_owned(),
            key,
            page: Page::default(),
            pages_filled: 0,
            len_filled: 0,
            len_read: 0,
        }
    }

    /// Adds `changes`, and returns the pages to put: each replaces any earlier one with its key.
    pub fn write(&mut self, changes: Page) -> Vec<(String, Vec<u8>)> {
        // Many busy slices change the same units each time, and should not fill a page each time.
        let full_bytes = (4 * changes.approximate_bytes()).clamp(PAGE_BYTES, LARGEST_PAGE_BYTES);
        let mut bytes = self.page.approximate_bytes();
        let mut pages = Vec::new();
        for change in changes.into_single_changes() {
            if bytes > full_bytes {
                pages.push((self.key.clone(), encode(&self.page)));
                self.turn_page();
                bytes = 0;
            }
            bytes += change.approximate_bytes();
            self.page.merge(change);
        }
        pages.push((self.key.clone(), encode(&self.page)));
        pages
    }

    /// Leaves the present page as it is for good.
    pub fn turn_page(&mut self) {
        self.pages_filled += 1;
        self.len_filled += std::mem::take(&mut self.page).len().max(LEAST_PAGE_LEN);
        self.key = Self::new(&self.incarnation).key;
    }

    /// Forgetting a unit overrides only older pages, so what follows goes on a page that is newer than `all`.
    pub fn has_read(&mut self, all: &Page) {
        self.turn_page();
        self.len_read = all.len();
    }

    /// Whether folding may pay. That reads everything, so it waits until more has been written than `units` explain.
    pub fn wants_folding(&mut self, units: usize) -> bool {
        let wants = self.pages_filled > SPARE_PAGES && self.len_filled > units.max(self.len_read) * 3 / 2;
        if wants {
            (self.pages_filled, self.len_filled) = (0, 0);
        }
        wants
    }
}

#[cfg(test)]
mod tests {
    use slicework_store::Embedded;

    use super::*;

    fn marks(units: std::ops::Range<u32>, count: Option<u64>) -> Page {
        let mark = count.map(|count| Mark { count, cursor: count.to_string() });
        Page { marks: units.map(|unit| (format!("unit-{unit}"), mark.clone())).collect(), ..Page::default() }
    }

    async fn save(store: &Embedded, pen: &mut Pen, changes: Page) {
        for (key, value) in pen.write(changes) {
            assert!(value.len() < slicework_store::MAX_TRANSACTION_BYTES);
            store.commit(Transaction::default().put(key, value, None)).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_stale_owner_that_writes_last_moves_nothing_back() {
        let store = Embedded::in_memory();
        save(&store, &mut Pen::new("x"), marks(0..1, Some(9))).await;
        save(&store, &mut Pen::new("x"), marks(0..1, Some(4))).await;
        assert_eq!(read(&store, "x").await.unwrap(), marks(0..1, Some(9)));
    }

    #[tokio::test]
    async fn folding_keeps_every_mark_and_drops_forgotten_ones() {
        let store = Embedded::in_memory();
        for count in 0..100 {
            save(&store, &mut Pen::new("x"), marks(0..500, Some(count))).await;
        }
        save(&store, &mut Pen::new("x"), marks(400..500, None)).await;
        read_and_fold(&store, "x").await.unwrap();
        assert_eq!(store.list("").await.unwrap().len(), 1);
        assert_eq!(read(&store, "x").await.unwrap(), marks(0..400, Some(99)));
    }

    #[test]
    fn progress_is_reread_only_as_it_is_rewritten() {
        let (mut pen, mut units) = (Pen::new("x"), 0);
        let mut rereadings_in_pass = |count| {
            let write = |&end: &u32| {
                pen.write(marks(end - 100..end, Some(count)));
                units = units.max(end as usize);
                pen.wants_folding(units)
            };
            (100..=100_000).step_by(100).filter(write).count()
        };
        assert_eq!(rereadings_in_pass(1), 0);
        assert_eq!(rereadings_in_pass(2), 1);
    }

    #[tokio::test]
    async fn a_hundred_thousand_units_spread_over_pages() {
        let store = Embedded::in_memory();
        save(&store, &mut Pen::new("x"), marks(0..100_000, Some(1))).await;
        assert_eq!(read(&store, "x").await.unwrap().marks.len(), 100_000);
    }
}
