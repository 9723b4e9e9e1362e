//! One file of a spool. Its calls block.
//!
//! It starts with [`MAGIC`] and a count of the records at its start that are delivered, with its CRC-32 (version 1
//! has none). Each frame then has its length, its number of records, and a CRC-32 before it. Numbers are little-endian,
//! of 4 bytes. Whoever uses the file holds a lock on it, so hosts can share a data directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::parcel::Parcel;

/// It ends with the version of the format.
const MAGIC: &[u8; 16] = b"slicework-spool2";
const HEADER_BYTES: u64 = MAGIC.len() as u64 + 8;
const FRAME_HEADER_BYTES: usize = 12;
const FRAME_BYTES: usize = 256 << 10;
const EXTENSION: &str = "spool";

#[derive(Clone)]
pub(crate) struct Segment {
    file: Arc<File>,
    pub path: Arc<Path>,
    /// The numbers of its records are `first..end`.
    pub first: u64,
    pub end: u64,
    pub bytes: u64,
    /// How many of them the file says are delivered.
    pub delivered: u64,
    header_bytes: u64,
}

/// Where a frame starts, and the number of its first record.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    offset: u64,
    pub first: u64,
}

struct FrameHeader {
    length: u64,
    records: u64,
    checksum: u32,
}

impl Segment {
    pub fn create(folder: &Path, first: u64) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let made = jiff::Timestamp::now().as_microsecond();
        let path = folder.join(format!("{made:020}-{:08x}.{EXTENSION}", fastrand::u32(..)));
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let begin = || {
            file.lock()?;
            file.write_all_at(&[MAGIC.as_slice(), &checked(0)].concat(), 0)?;
            File::open(folder)?.sync_all()
        };
        begin().inspect_err(|_| drop(fs::remove_file(&path)))?;
        let (file, path, header_bytes) = (file.into(), path.into(), HEADER_BYTES);
        Ok(Self { file, path, first, end: first, bytes: header_bytes, delivered: 0, header_bytes })
    }

    /// The files in `folder`, oldest first.
    pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        paths.sort();
        Ok(paths)
    }

    /// Takes over a file that was left behind, up to any torn frame, and counts the bytes from there on.
    /// `None`: it is another process's.
    pub fn adopt(path: &Path, first: u64) -> io::Result<Option<(Self, u64)>> {
        let file = match File::options().read(true).write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        if file.metadata()?.len() < HEADER_BYTES || file.try_lock().is_err() || !path.exists() {
            return Ok(None);
        }
        let (mut header, bytes) = ([0; HEADER_BYTES as usize], file.metadata()?.len());
        file.read_exact_at(&mut header, 0)?;
        let (delivered, header_bytes) = match header.strip_prefix(&MAGIC[..MAGIC.len() - 1]) {
            Some([b'1', count @ ..]) => (number(count).into(), HEADER_BYTES - 4),
            Some([b'2', count @ ..]) if count == checked(number(count)) => (number(count).into(), HEADER_BYTES),
            // Damage here costs only duplicates, as each frame has a checksum of its own.
            None if header[MAGIC.len() - 1] == b'1' => (0, HEADER_BYTES - 4),
            Some([b'2', ..]) | None => (0, HEADER_BYTES),
            Some(_) => return Err(io::Error::other("it needs a later slicework")),
        };
        let (file, path) = (file.into(), path.into());
        let (mut segment, mut offset) =
            (Self { file, path, first, end: first, bytes, delivered, header_bytes }, header_bytes);
        while offset + FRAME_HEADER_BYTES as u64 <= bytes {
            let FrameHeader { length, records, .. } = segment.frame_header(offset)?;
            let next = offset + FRAME_HEADER_BYTES as u64 + length;
            // A power cut can leave zeros.
            if next > bytes || !(1..=length / 4).contains(&records) {
                break;
            }
            (segment.end, offset) = (segment.end + records, next);
        }
        Ok(Some((segment, bytes - offset)))
    }

    /// Writes `parcels`, which follow its last record.
    pub fn append(&mut self, mut parcels: &[Parcel], buffer: &mut Vec<u8>) -> io::Result<()> {
        while !parcels.is_empty() {
            let (frame, rest) = parcels.split_at(leading(parcels, FRAME_BYTES));
            let end = frame[frame.len() - 1].end();
            buffer.clear();
            buffer.resize(FRAME_HEADER_BYTES, 0);
            Parcel::encode(frame, buffer);
            let (header, content) = buffer.split_at_mut(FRAME_HEADER_BYTES);
            let numbers = [content.len() as u32, (end - self.end) as u32, crc32fast::hash(content)];
            header.copy_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
            self.file.write_all_at(buffer, self.bytes).inspect_err(|_| drop(self.file.set_len(self.bytes)))?;
            (self.end, self.bytes, parcels) = (end, self.bytes + buffer.len() as u64, rest);
        }
        Ok(())
    }

    /// Notes that the records before number `delivered` need not be read again.
    pub fn mark_delivered(&mut self, delivered: u64) -> io::Result<()> {
        let delivered = delivered.saturating_sub(self.first);
        if delivered > self.delivered {
            let count = &checked(delivered as u32)[..self.header_bytes as usize - MAGIC.len()];
            self.file.write_all_at(count, MAGIC.len() as u64)?;
            self.delivered = delivered;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// The frame that has record `number` and any small ones after it, and the place after them. None: it is damaged.
    pub fn read(&self, number: u64, hint: Option<Place>) -> io::Result<(Vec<Parcel>, Place)> {
        let (first, mut next) = self.read_frame(number, hint)?;
        let mut parcels = Vec::from_iter(first);
        let mut bytes = parcels.first().map_or(FRAME_BYTES, Parcel::memory_bytes);
        while bytes < FRAME_BYTES
            && next.first < self.end
            && let (Some(parcel), after) = self.read_frame(next.first, Some(next))?
        {
            (bytes, next) = (bytes + parcel.memory_bytes(), after);
            parcels.push(parcel);
        }
        Ok((parcels, next))
    }

    fn read_frame(&self, number: u64, hint: Option<Place>) -> io::Result<(Option<Parcel>, Place)> {
        let start = Place { offset: self.header_bytes, first: self.first };
        let mut place = hint.filter(|hint| hint.first > self.first && hint.first <= number).unwrap_or(start);
        loop {
            let FrameHeader { length, records, checksum } = self.frame_header(place.offset)?;
            let offset = place.offset + FRAME_HEADER_BYTES as u64;
            let next = Place { offset: offset + length, first: place.first + records };
            if next.first > number {
                let mut frame = vec![0; length as usize];
                self.file.read_exact_at(&mut frame, offset)?;
                let parcel = (crc32fast::hash(&frame) == checksum).then(|| Parcel::decode(&frame, place.first));
                return Ok((parcel.flatten().filter(|parcel| parcel.end() == next.first), next));
            }
            place = next;
        }
    }

    fn frame_header(&self, offset: u64) -> io::Result<FrameHeader> {
        let mut header = [0; FRAME_HEADER_BYTES];
        self.file.read_exact_at(&mut header, offset)?;
        let [length, records, checksum] = [0, 4, 8].map(|at| number(&header[at..]));
        Ok(FrameHeader { length: length.into(), records: records.into(), checksum })
    }
}

/// How many of `parcels` make up about `bytes`: at least one.
pub(crate) fn leading(parcels: &[Parcel], bytes: usize) -> usize {
    let sizes = parcels.iter().scan(0, |sum, parcel| Some(std::mem::replace(sum, *sum + parcel.records.byte_len())));
    sizes.take_while(|before| *before < bytes).count()
}

fn checked(count: u32) -> Vec<u8> {
    [count, crc32fast::hash(&count.to_le_bytes())].map(u32::to_le_bytes).concat()
}

fn number(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(*bytes.first_chunk().expect("headers have a fixed size"))
}
