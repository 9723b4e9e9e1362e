//! The records that have arrived and are not yet delivered: the latest in memory, and on disk any that linger.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use slicework_connector::Progress;

use crate::clock::Millis;
use crate::parcel::Parcel;
use crate::segment::{Segment, leading};

/// A sink that keeps up takes records sooner than this, and they never touch the disk.
const SPILL_AFTER: Millis = 300;
/// Such a sink frees memory as fast as a disk would, and at half the cost. So it gets as long as this pace takes to
/// fill the memory, and only then is room made on disk.
const FLOOD_BYTES_PER_MILLISECOND: usize = 300_000;
/// A sink that has had records on disk for this long does not keep up.
const CATCH_UP_WITHIN: Millis = 2000;
const SYNC_INTERVAL: Millis = 1000;
/// Space comes back a file at a time, so a full spool has about this many.
const SEGMENTS: u64 = 64;

#[derive(Default)]
pub(crate) struct Spool {
    memory: VecDeque<Parcel>,
    memory_bytes: usize,
    segments: VecDeque<Segment>,
    spilled_since: Option<Millis>,
    /// Records are numbered as they arrive. Those before this are in a sink, here or elsewhere.
    pub delivered: u64,
    pub end: u64,
}

/// Does a spool's work on disk, away from its lock.
pub(crate) struct Disk {
    folder: PathBuf,
    segment_bytes: u64,
    /// The last is open for more, if `appends`.
    segments: VecDeque<Segment>,
    appends: bool,
    synced: (Millis, bool),
    buffer: Vec<u8>,
}

/// What an earlier process left.
pub(crate) struct Recovered {
    pub spool: Spool,
    pub disk: Disk,
    /// That of its last records.
    pub progress: Progress,
    pub damage: Vec<String>,
}

/// What the disk has to catch up with.
pub(crate) struct Chore {
    delivered: u64,
    parcels: Vec<Parcel>,
}

pub(crate) enum Location {
    /// In the first of these.
    Memory(Vec<Parcel>),
    Disk(Segment),
    /// It is before the first undelivered record of this file, which an earlier process left.
    Before(u64),
}

impl Spool {
    /// Takes over what is left in `folder`. It blocks.
    pub fn recover(folder: &Path, max_bytes: u64) -> io::Result<Recovered> {
        let (mut spool, mut progress, mut damage) = (Self::default(), Progress::default(), Vec::new());
        for path in Segment::list(folder)? {
            let named = |error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
            let Some((segment, torn)) = Segment::adopt(&path, spool.end).map_err(named)? else { continue };
            damage.extend((torn > 0).then(|| format!("the last {torn} bytes of {} are damaged", path.display())));
            if spool.delivered == spool.end {
                spool.delivered = segment.end.min(segment.first + segment.delivered);
            }
            if segment.end > segment.first {
                let (last, _) = segment.read(segment.end - 1, None).map_err(named)?;
                last.into_iter().for_each(|parcel| progress.merge(parcel.progress));
            }
            spool.end = segment.end;
            spool.segments.push_back(segment);
        }
        let disk = Disk {
            folder: folder.to_owned(),
            segment_bytes: (max_bytes / SEGMENTS).clamp(64 << 10, 256 << 20),
            segments: spool.segments.clone(),
            appends: false,
            synced: (0, true),
            buffer: Vec::new(),
        };
        Ok(Recovered { spool, disk, progress, damage })
    }

    pub fn push(&mut self, parcel: Parcel) {
        (self.end, self.memory_bytes) = (parcel.end(), self.memory_bytes + parcel.memory_bytes());
        self.memory.push_back(parcel);
    }

    pub fn release(&mut self, delivered: u64) {
        self.delivered = self.delivered.max(delivered);
        self.forget(self.delivered, 0);
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub fn disk_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    /// Whether some undelivered record is on disk.
    pub fn has_spilled(&self) -> bool {
        self.written() > self.delivered
    }

    /// How long a record may wait in memory that is over `memory_bytes`, for the sink to take it.
    pub fn patience(&self, now: Millis, memory_bytes: usize) -> Millis {
        let keeps_up = self.spilled_since.is_none_or(|since| since.abs_diff(now) < CATCH_UP_WITHIN);
        if keeps_up { (memory_bytes / FLOOD_BYTES_PER_MILLISECOND) as Millis } else { 0 }
    }

    /// Notes since when there have been undelivered records on disk.
    pub fn note_backlog(&mut self, now: Millis) {
        self.spilled_since = self.has_spilled().then(|| self.spilled_since.unwrap_or(now));
    }

    /// When the oldest record arrived that a crash would lose.
    pub fn at_risk_since(&self) -> Option<Millis> {
        self.unwritten().next().map(|parcel| parcel.arrived)
    }

    /// Where the first of the `wanted` records is, which must be undelivered. Small parcels come together, up to `bytes`.
    pub fn locate(&self, wanted: Range<u64>, bytes: usize) -> Location {
        let number = wanted.start;
        let mut later = self.memory.range(self.memory.partition_point(|parcel| parcel.end() <= number)..);
        if let Some(first) = later.next().filter(|parcel| parcel.first <= number) {
            let mut size = first.records.byte_len();
            let fits = |parcel: &&Parcel| {
                size += parcel.records.byte_len();
                parcel.first < wanted.end && size <= bytes && parcel.records.byte_len() < bytes / 8
            };
            return Location::Memory([first].into_iter().chain(later.take_while(fits)).cloned().collect());
        }
        let segment = &self.segments[self.segments.partition_point(|segment| segment.end <= number)];
        match segment.end.min(segment.first + segment.delivered) {
            undelivered if number < undelivered => Location::Before(undelivered),
            _ => Location::Disk(segment.clone()),
        }
    }

    /// Writing whatever has lingered until `now`, and whatever keeps memory above `memory_bytes`.
    pub fn chore(&self, now: Millis, memory_bytes: usize) -> Option<Chore> {
        let mut later_bytes: usize = self.unwritten().map(Parcel::memory_bytes).sum();
        let patience = self.patience(now, memory_bytes).min(SPILL_AFTER);
        let is_due = |parcel: &&Parcel| {
            let may_wait = if later_bytes > memory_bytes { patience } else { SPILL_AFTER };
            later_bytes -= parcel.memory_bytes();
            parcel.arrived.abs_diff(now) >= may_wait
        };
        let parcels = Vec::from_iter(self.unwritten().take_while(is_due).cloned());
        let is_behind = |front: &Segment| front.first + front.delivered < self.delivered || front.end <= self.delivered;
        (!parcels.is_empty() || self.segments.front().is_some_and(is_behind))
            .then_some(Chore { delivered: self.delivered, parcels })
    }

    /// Learns what is on disk now, and frees memory down to `memory_bytes` as far as that allows.
    pub fn catch_up(&mut self, disk: &Disk, memory_bytes: usize) {
        self.segments.clone_from(&disk.segments);
        self.forget(self.written(), memory_bytes);
    }

    fn written(&self) -> u64 {
        self.segments.back().map_or(0, |segment| segment.end)
    }

    fn unwritten(&self) -> impl Iterator<Item = &Parcel> {
        self.memory.range(self.memory.partition_point(|parcel| parcel.end() <= self.written())..)
    }

    fn forget(&mut self, before: u64, keep_bytes: usize) {
        while self.memory_bytes > keep_bytes
            && let Some(parcel) = self.memory.pop_front_if(|parcel| parcel.end() <= before)
        {
            self.memory_bytes -= parcel.memory_bytes();
        }
    }
}

impl Disk {
    /// It blocks. With `last`, nothing more will be written, so all is synced.
    pub fn perform(&mut self, chore: Option<Chore>, now: Millis, last: bool) -> io::Result<()> {
        let mut perform = || {
            if let Some(chore) = &chore {
                self.remove_delivered(chore.delivered)?;
                self.write(&chore.parcels)?;
                self.segments.front_mut().map_or(Ok(()), |front| front.mark_delivered(chore.delivered))?;
            }
            if last || self.synced.0.abs_diff(now) >= SYNC_INTERVAL {
                self.sync(now)?;
            }
            Ok(())
        };
        perform().map_err(|error: io::Error| io::Error::other(format!("{}: {error}", self.folder.display())))
    }

    pub fn is_synced(&self) -> bool {
        self.synced.1
    }

    fn remove_delivered(&mut self, delivered: u64) -> io::Result<()> {
        while let Some(segment) = self.segments.pop_front_if(|segment| segment.end <= delivered) {
            std::fs::remove_file(&segment.path)?;
        }
        Ok(())
    }

    fn write(&mut self, mut parcels: &[Parcel]) -> io::Result<()> {
        while let Some(first) = parcels.first() {
            if !self.appends || self.segments.back().is_none_or(|open| open.bytes >= self.segment_bytes) {
                self.sync(self.synced.0)?;
                self.segments.push_back(Segment::create(&self.folder, first.first)?);
            }
            (self.appends, self.synced.1) = (true, false);
            let open = self.segments.back_mut().expect("there is one now");
            let (these, rest) = parcels.split_at(leading(parcels, (self.segment_bytes - open.bytes) as usize));
            open.append(these, &mut self.buffer)?;
            parcels = rest;
        }
        Ok(())
    }

    fn sync(&mut self, now: Millis) -> io::Result<()> {
        self.segments.back().filter(|_| !self.synced.1).map_or(Ok(()), Segment::sync)?;
        self.synced = (now, true);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parcel::tests::numbered;

    fn spill(spool: &mut Spool, disk: &mut Disk) {
        disk.perform(spool.chore(0, 0), 0, true).unwrap();
        spool.catch_up(disk, 0);
    }

    fn undelivered(spool: &Spool) -> Vec<u64> {
        let (mut at, mut numbers) = (spool.delivered, Vec::new());
        while at < spool.end {
            let Location::Disk(segment) = spool.locate(at..spool.end, 0) else { panic!("{at} is not on disk") };
            let (parcels, next) = segment.read(at, None).unwrap();
            let records = parcels.first().map(|_| Parcel::batch(&parcels, at..next.first).records).unwrap_or_default();
            numbers.extend(records.iter().map(|one| str::from_utf8(one.unwrap()).unwrap().parse::<u64>().unwrap()));
            at = next.first;
        }
        numbers
    }

    fn filled(folder: &Path, parcels: u64) -> (Spool, Disk) {
        let Recovered { mut spool, mut disk, .. } = Spool::recover(folder, 0).unwrap();
        for first in (0..parcels).map(|nth| nth * 1000) {
            spool.push(numbered(first..first + 1000, 0));
            spill(&mut spool, &mut disk);
        }
        (spool, disk)
    }

    #[test]
    fn what_is_undelivered_survives_in_order_and_the_rest_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let (mut spool, mut disk) = filled(folder.path(), 50);
        let files = Segment::list(folder.path()).unwrap().len();
        spool.release(23_456);
        spill(&mut spool, &mut disk);
        assert!((2..files).contains(&Segment::list(folder.path()).unwrap().len()));
        assert_eq!(Spool::recover(folder.path(), 0).unwrap().spool.end, 0, "its files are in use");

        drop((spool, disk));
        let Recovered { mut spool, mut disk, .. } = Spool::recover(folder.path(), 0).unwrap();
        assert_eq!(undelivered(&spool), Vec::from_iter(23_456..50_000));
        spool.release(spool.end);
        spill(&mut spool, &mut disk);
        assert_eq!((Segment::list(folder.path()).unwrap().len(), spool.disk_bytes()), (0, 0));
    }

    #[test]
    fn a_flood_waits_a_moment_for_a_sink_that_keeps_up_and_not_at_all_for_one_that_is_behind() {
        let (folder, memory_bytes) = (tempfile::tempdir().unwrap(), 10 * FLOOD_BYTES_PER_MILLISECOND);
        let Recovered { mut spool, mut disk, .. } = Spool::recover(folder.path(), 0).unwrap();
        let mut flood = |spool: &mut Spool, arrived, now| {
            spool.push(numbered(spool.end..spool.end + 200_000, arrived));
            disk.perform(spool.chore(now, memory_bytes), now, false).unwrap();
            spool.catch_up(&disk, memory_bytes);
            spool.note_backlog(now);
            spool.at_risk_since()
        };
        assert_eq!(flood(&mut spool, 0, 9), Some(0));
        assert_eq!(flood(&mut spool, 10, 10), Some(10));
        assert_eq!(flood(&mut spool, 5000, 5000), None);

        spool.release(spool.end);
        spool.note_backlog(6000);
        assert_eq!(flood(&mut spool, 6000, 6000), Some(6000));
    }

    /// What is left to deliver of 3,000 records, after 1,500 were and `change` is made to their file.
    fn left_after(change: impl FnOnce(&mut Vec<u8>)) -> Vec<u64> {
        let folder = tempfile::tempdir().unwrap();
        let (mut spool, mut disk) = filled(folder.path(), 3);
        spool.release(1500);
        spill(&mut spool, &mut disk);
        drop((spool, disk));
        let path = Segment::list(folder.path()).unwrap().remove(0);
        let mut bytes = std::fs::read(&path).unwrap();
        change(&mut bytes);
        std::fs::write(&path, &bytes).unwrap();

        let Recovered { mut spool, mut disk, .. } = Spool::recover(folder.path(), 0).unwrap();
        let left = undelivered(&spool);
        spool.release(2999);
        spill(&mut spool, &mut disk);
        drop((spool, disk));
        assert_eq!(undelivered(&Spool::recover(folder.path(), 0).unwrap().spool), [2999]);
        left
    }

    #[test]
    fn a_damaged_count_of_delivered_records_costs_only_duplicates() {
        assert_eq!(left_after(|bytes| bytes[17] ^= 8), Vec::from_iter(0..3000));
    }

    #[test]
    fn a_file_of_version_1_opens_whole() {
        let left = left_after(|bytes| {
            bytes[15] = b'1';
            bytes.drain(20..24);
        });
        assert_eq!(left, Vec::from_iter(1500..3000));
    }

    #[test]
    fn a_damaged_frame_or_a_torn_tail_costs_only_itself_and_a_later_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        drop(filled(folder.path(), 3));
        let path = Segment::list(folder.path()).unwrap().remove(0);
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[500] ^= 1;
        bytes.pop();
        std::fs::write(&path, &bytes).unwrap();
        let recovered = Spool::recover(folder.path(), 0).unwrap();
        assert_eq!((undelivered(&recovered.spool), recovered.damage.len()), (Vec::from_iter(1000..2000), 1));
        drop(recovered);

        bytes[15] = b'3';
        std::fs::write(&path, &bytes).unwrap();
        assert!(Spool::recover(folder.path(), 0).err().unwrap().to_string().ends_with("needs a later slicework"));
    }
}
