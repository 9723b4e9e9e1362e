//! The spool: a frame is read back as it was written, and a damaged file gives only what was written, in order.

use std::sync::LazyLock;

use crate::parcel::Parcel;
use crate::private::segment::Segment;
use crate::{Input, Target};

pub const SPOOL: Target = Target { name: "spool", variants: 2, texts: seeds, check };

const RECORDS: u8 = 12;
const PLAIN: &[u8] = br#"{"arrived":1,"metadata":false,"flaws":[],"marks":[]}"#;
const RICH: &[u8] = br#"{"arrived":1,"metadata":true,"flaws":[[0,"large"]],"marks":[["id",{"count":1,"cursor":"c"}]]}"#;

/// A file of four frames, whose records are their numbers.
static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let mut segment = Segment::create(folder.path(), 0).unwrap();
    for first in (0..RECORDS).step_by(3) {
        let parcel = Parcel::decode(&fields(&[PLAIN, &[first], &[first + 1], &[first + 2]]), first.into()).unwrap();
        segment.append(&[parcel], &mut Vec::new()).unwrap();
    }
    std::fs::read(&segment.path).unwrap()
});

fn fields(fields: &[&[u8]]) -> Vec<u8> {
    fields.iter().flat_map(|field| [&(field.len() as u32).to_le_bytes(), *field].concat()).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let rich = [fields(&[RICH, b"record", b"key", &[7; 8]]), vec![1, 0, 0, 0], fields(&[b"name", b"value"])].concat();
    vec![fields(&[PLAIN, b"a", b""]), rich, vec![0, 28, 1], vec![0, 120, 4, 1, 9, 0]]
}

fn check(input: Input<'_>) {
    if input.variant == 0 { frame(input.text) } else { file(input.text.as_chunks().0) }
}

fn frame(frame: &[u8]) {
    let Some(parcel) = Parcel::decode(frame, 0) else { return };
    let mut written = Vec::new();
    Parcel::encode(std::slice::from_ref(&parcel), &mut written);
    let again = Parcel::decode(&written, 0).unwrap();
    assert!(parcel.records.iter().eq(again.records.iter()) && parcel.progress == again.progress);
    for index in 0..parcel.records.len() {
        let [before, after] = [&parcel, &again].map(|Parcel { origin, flaws, .. }| {
            let flaw = flaws.iter().find(|flaw| flaw.index == index);
            (origin.key(index), origin.timestamp_ms(index), origin.headers(index), flaw)
        });
        assert_eq!(before, after);
    }
}

/// Each harm is a place and the bits to flip there. With no bits, the file ends there.
fn file(harms: &[[u8; 3]]) {
    let mut bytes = SOUND.clone();
    for &[high, low, bits] in harms {
        let at = usize::from(u16::from_be_bytes([high, low])) % SOUND.len();
        match bytes.get_mut(at) {
            Some(byte) if bits != 0 => *byte ^= bits,
            _ => bytes.truncate(at),
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();
    let (segment, torn_bytes) = match Segment::adopt(file.path(), 0) {
        Ok(Some(adopted)) => adopted,
        Ok(None) => return assert!(bytes.len() < 24, "it has a header"),
        Err(error) => return assert!(error.to_string().contains("later slicework"), "{error}"),
    };
    let (mut records, mut at, mut place, mut is_told) = (Vec::new(), 0, None, torn_bytes > 0);
    while at < segment.end {
        let (parcels, next) = segment.read(at, place).unwrap();
        is_told |= parcels.is_empty();
        records.extend(parcels.iter().flat_map(|parcel| parcel.records.iter()).map(|record| record.unwrap().to_vec()));
        (at, place) = (next.first, Some(next));
    }
    let is_written = |record: &Vec<u8>| matches!(record[..], [number] if number < RECORDS);
    assert!(records.iter().all(is_written) && records.is_sorted_by(|a, b| a < b), "{records:?}");
    // Nothing shows that a file has lost whole frames from its end.
    assert!(is_told || records.len() == usize::from(RECORDS) || bytes.len() < SOUND.len(), "{records:?}");
}
