//! Records that arrived together, in memory and as a frame of the spool.
//!
//! A frame is a JSON [`Label`] and then the records, each of them a *field*: a 4-byte little-endian length,
//! or all ones for an absent value, and the bytes. With `metadata`, each record is followed by the fields of
//! its key and its timestamp, a 4-byte count, and the fields of that many headers' names and values.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slicework_connector::{Batch, Column, ColumnBuilder, Flaw, Header, Mark, Origin, Progress};

use crate::clock::{Millis, spell};

/// What a parcel costs beyond its bytes.
const OVERHEAD_BYTES: usize = 512;
const ABSENT: u32 = u32::MAX;

#[derive(Clone)]
pub(crate) struct Parcel {
    /// The number of its first record, among all that this host has held of the feed.
    pub first: u64,
    pub arrived: Millis,
    pub records: Column,
    pub origin: Arc<dyn Origin>,
    pub flaws: Vec<Flaw>,
    pub progress: Progress,
}

#[derive(Serialize, Deserialize)]
struct Label {
    arrived: Millis,
    metadata: bool,
    flaws: Vec<(usize, String)>,
    marks: Vec<(String, Mark)>,
}

/// The origin of records that were read back from disk.
struct Spooled {
    arrived: Millis,
    /// Each record's metadata, as the frame has it. Empty if none has any.
    metadata: Column,
}

/// The origin of records from number `first` on, given those of their parcels by each one's first number.
struct Joined {
    first: u64,
    origins: Vec<(u64, Arc<dyn Origin>)>,
}

struct Fields<'a>(&'a [u8]);

impl Parcel {
    pub fn end(&self) -> u64 {
        self.first + self.records.len() as u64
    }

    pub fn memory_bytes(&self) -> usize {
        self.records.memory_bytes() + OVERHEAD_BYTES
    }

    /// The records numbered `range`, of consecutive `parcels` that have them. It copies unless that is one whole parcel.
    pub fn batch(parcels: &[Self], range: Range<u64>) -> Batch {
        let mut batch = Batch::new(parcels[0].records.clone(), parcels[0].origin.clone());
        if range != (parcels[0].first..parcels[0].end()) {
            let mut records = ColumnBuilder::default();
            for parcel in parcels {
                let numbers = range.start.max(parcel.first)..range.end.min(parcel.end());
                numbers.for_each(|number| records.push_optional(parcel.records.get((number - parcel.first) as usize)));
            }
            let origins = parcels.iter().map(|parcel| (parcel.first, parcel.origin.clone())).collect();
            batch = Batch::new(records.finish(), Arc::new(Joined { first: range.start, origins }));
        }
        batch.flaws = flaws(parcels, range.clone()).map(|(index, reason)| Flaw { index, reason }).collect();
        batch.progress = progress(&parcels[..parcels.partition_point(|parcel| parcel.end() <= range.end)]);
        batch
    }

    /// Appends consecutive `parcels` to `out`, as one frame.
    pub fn encode(parcels: &[Self], out: &mut Vec<u8>) {
        let label = Label {
            arrived: parcels[0].arrived,
            metadata: parcels.iter().any(Self::has_metadata),
            flaws: flaws(parcels, parcels[0].first..u64::MAX).collect(),
            marks: progress(parcels).starting_with("").map(|(unit, mark)| (unit.to_owned(), mark.clone())).collect(),
        };
        put(out, Some(&serde_json::to_vec(&label).expect("a label is plain data")));
        for Self { records, origin, .. } in parcels {
            for (index, record) in records.iter().enumerate() {
                put(out, record);
                if label.metadata {
                    put_metadata(out, &**origin, index);
                }
            }
        }
    }

    /// `None`: the frame is damaged.
    pub fn decode(frame: &[u8], first: u64) -> Option<Self> {
        let mut fields = Fields(frame);
        let label: Label = serde_json::from_slice(fields.next()??).ok()?;
        let (mut records, mut metadata) = (ColumnBuilder::with_capacity(0, frame.len()), ColumnBuilder::default());
        while !fields.0.is_empty() {
            records.push_optional(fields.next()?);
            if label.metadata {
                let before = fields.0;
                fields.nth(1)?;
                fields.headers()?;
                metadata.push(&before[..before.len() - fields.0.len()]);
            }
        }
        let mut progress = Progress::default();
        label.marks.into_iter().for_each(|(unit, mark)| progress.advance(unit, mark));
        Some(Self {
            first,
            arrived: label.arrived,
            records: records.finish(),
            origin: Arc::new(Spooled { arrived: label.arrived, metadata: metadata.finish() }),
            flaws: label.flaws.into_iter().map(|(index, reason)| Flaw { index, reason }).collect(),
            progress,
        })
    }

    fn has_metadata(&self) -> bool {
        let origin = &self.origin;
        (0..self.records.len())
            .any(|at| origin.timestamp_ms(at).is_some() || origin.key(at).is_some() || !origin.headers(at).is_empty())
    }
}

/// The flaws of the records numbered `range`, by their index in it.
fn flaws(parcels: &[Parcel], range: Range<u64>) -> impl Iterator<Item = (usize, String)> {
    let all =
        parcels.iter().flat_map(|parcel| parcel.flaws.iter().map(|flaw| (parcel.first + flaw.index as u64, flaw)));
    let first = range.start;
    all.filter(move |(number, _)| range.contains(number))
        .map(move |(number, flaw)| ((number - first) as usize, flaw.reason.clone()))
}

fn progress(parcels: &[Parcel]) -> Progress {
    let mut progress = Progress::default();
    parcels.iter().for_each(|parcel| progress.merge(parcel.progress.clone()));
    progress
}

fn put(out: &mut Vec<u8>, field: Option<&[u8]>) {
    out.extend_from_slice(&field.map_or(ABSENT, |field| field.len() as u32).to_le_bytes());
    out.extend_from_slice(field.unwrap_or_default());
}

fn put_metadata(out: &mut Vec<u8>, origin: &dyn Origin, index: usize) {
    put(out, origin.key(index));
    put(out, origin.timestamp_ms(index).map(i64::to_le_bytes).as_ref().map(<[u8; 8]>::as_slice));
    let headers = origin.headers(index);
    out.extend_from_slice(&(headers.len() as u32).to_le_bytes());
    for (name, value) in headers {
        put(out, Some(name));
        put(out, value);
    }
}

impl<'a> Fields<'a> {
    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn headers(&mut self) -> Option<Vec<Header<'a>>> {
        (0..self.number()?).map(|_| Some((self.next()??, self.next()?))).collect()
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Option<&'a [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.number()? {
            ABSENT => Some(None),
            length => self.0.split_off(..length as usize).map(Some),
        }
    }
}

impl Spooled {
    fn fields(&self, index: usize) -> Option<Fields<'_>> {
        (!self.metadata.is_empty()).then(|| self.metadata.get(index).map(Fields))?
    }
}

impl Origin for Spooled {
    fn position(&self, _index: usize) -> serde_json::Value {
        serde_json::json!({"received": spell(self.arrived)})
    }

    fn key(&self, index: usize) -> Option<&[u8]> {
        self.fields(index)?.next()?
    }

    fn headers(&self, index: usize) -> Vec<Header<'_>> {
        self.fields(index).and_then(|mut fields| fields.nth(1).and_then(|_| fields.headers())).unwrap_or_default()
    }

    fn timestamp_ms(&self, index: usize) -> Option<i64> {
        Some(i64::from_le_bytes(self.fields(index)?.nth(1)??.try_into().ok()?))
    }
}

impl Joined {
    fn ask<'a, T>(&'a self, index: usize, question: impl FnOnce(&'a dyn Origin, usize) -> T) -> T {
        let number = self.first + index as u64;
        let (first, origin) = &self.origins[self.origins.partition_point(|(first, _)| *first <= number) - 1];
        question(&**origin, (number - first) as usize)
    }
}

impl Origin for Joined {
    fn position(&self, index: usize) -> serde_json::Value {
        self.ask(index, Origin::position)
    }

    fn key(&self, index: usize) -> Option<&[u8]> {
        self.ask(index, Origin::key)
    }

    fn headers(&self, index: usize) -> Vec<Header<'_>> {
        self.ask(index, Origin::headers)
    }

    fn timestamp_ms(&self, index: usize) -> Option<i64> {
        self.ask(index, Origin::timestamp_ms)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    struct Tagged;

    impl Origin for Tagged {
        fn position(&self, index: usize) -> serde_json::Value {
            index.into()
        }

        fn key(&self, index: usize) -> Option<&[u8]> {
            (index == 1).then_some(b"key")
        }

        fn headers(&self, index: usize) -> Vec<Header<'_>> {
            vec![(b"event".as_slice(), Some(b"a\nb".as_slice())); index]
        }

        fn timestamp_ms(&self, index: usize) -> Option<i64> {
            Some(index as i64)
        }
    }

    pub fn numbered(range: Range<u64>, arrived: Millis) -> Parcel {
        let Batch { origin, progress, .. } = Batch::empty();
        let (first, records) = (range.start, range.map(|number| number.to_string()).collect());
        Parcel { first, arrived, records, origin, flaws: Vec::new(), progress }
    }

    #[test]
    fn a_frame_keeps_records_metadata_flaws_and_progress() {
        let flaw = |index| vec![Flaw { index, reason: "too large".into() }];
        let mut tagged = Parcel { origin: Arc::new(Tagged), flaws: flaw(2), ..numbered(12..15, 7) };
        tagged.progress.advance("id", Mark { count: 7, cursor: "x".into() });
        let mut frame = Vec::new();
        Parcel::encode(&[numbered(10..12, 5), tagged.clone()], &mut frame);

        let batch = Parcel::batch(&[numbered(0..10, 0), Parcel::decode(&frame, 10).unwrap()], 13..15);
        assert_eq!(Vec::from_iter(batch.records.iter().flatten()), [b"13", b"14"]);
        assert_eq!((batch.flaws, batch.progress), (flaw(1), tagged.progress));
        assert_eq!((batch.origin.key(0), batch.origin.timestamp_ms(1)), (Tagged.key(1), Some(2)));
        assert_eq!(batch.origin.headers(1), Tagged.headers(2));
        assert!(Parcel::decode(&frame[..frame.len() - 1], 10).is_none());
    }
}
