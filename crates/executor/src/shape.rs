//! Turns the records that were read into the records to write: size limit, decoding, transform, and
//! the sink's expressions. It does no I/O of its own.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use slicework_connector::config::Size;
use slicework_connector::format::{Codec, Decoder};
use slicework_connector::{Column, ColumnBuilder, Error, ErrorKind, Flaw, Origin, Output, Rejected, Result};
use slicework_transform::{Runner, Transform};

use crate::meta::write_meta;

const NO_IDS: &str = "this source's records have no id, so the sink has no default key; key it on fields of the record";

/// What an ingest does to each record.
#[derive(Default)]
pub struct Shaper {
    /// The ingest's `transform`.
    pub transform: Option<Transform>,
    /// The sink's expressions, each with the name of its setting.
    pub expressions: Vec<(&'static str, Transform)>,
    /// Whether the sink takes tombstones.
    pub tombstones: bool,
    /// The ingest's name, if the sink takes default keys. Another ingest's records may have the same ids.
    pub key_prefix: Option<String>,
    /// Whether the sink takes only JSON.
    pub json: bool,
    /// Whether records may reach the sink in any order.
    pub unordered: bool,
    /// The limit on a record, and on all that the transform makes of one.
    pub max_record_bytes: usize,
}

/// The records of a batch, as its source gave them.
pub struct Input {
    /// Their values.
    pub records: Column,
    /// Their metadata.
    pub origin: Arc<dyn Origin>,
    /// What decodes them.
    pub codec: Option<Arc<dyn Codec>>,
    /// Those known to be bad.
    pub flaws: Vec<Flaw>,
}

/// What became of some consecutive records of an [`Input`].
pub struct Part {
    /// The records to write.
    pub output: Output,
    /// The indexes of the records that it accounts for.
    pub inputs: Range<usize>,
    /// How many of them gave no output.
    pub filtered: u64,
    /// Those for the dead letters, in order.
    pub rejected: Vec<Rejected>,
    /// The memory that `output` takes beyond its input.
    pub new_bytes: usize,
}

impl Shaper {
    /// Whether any jq program reads `$meta`.
    pub fn uses_meta(&self) -> bool {
        self.transform.iter().chain(self.expressions.iter().map(|(_, program)| program)).any(Transform::uses_meta)
    }

    /// The whole input as output, without looking at any record, if none needs work.
    pub fn pass_untouched(&self, input: &Input) -> Option<Part> {
        let records = &input.records;
        let needs_work = input.codec.is_some()
            || self.transform.is_some()
            || !self.expressions.is_empty()
            || self.key_prefix.is_some()
            || self.json
            || !input.flaws.is_empty()
            || records.byte_len() > self.max_record_bytes
            || !self.tombstones && records.has_absent();
        (!needs_work).then(|| {
            let output = Output { origin: input.origin.clone(), ..Output::new(records.clone(), false) };
            Part { output, inputs: 0..records.len(), filtered: 0, rejected: Vec::new(), new_bytes: 0 }
        })
    }

    /// Shapes records from index `first` on, until none is left or about `max_bytes` have come of them.
    pub fn shape(&self, input: &Input, first: usize, max_bytes: usize) -> Result<Part> {
        let mut decoder = input.codec.as_ref().map(|codec| codec.decoder());
        let mut flaws = input.flaws.iter().skip_while(|flaw| flaw.index < first).peekable();
        let mut run = Run::new(self, input);
        let (mut filtered, mut rejected, mut end) = (0, Vec::new(), first);
        while end < input.records.len() && (end == first || run.byte_len() < max_bytes) {
            let before = run.records.len();
            let flaw = flaws.next_if(|flaw| flaw.index == end);
            let shaped = match flaw {
                Some(flaw) => Err(Error::bad_record(&flaw.reason)),
                None => run.shape(end, decoder.as_deref_mut()),
            };
            match shaped {
                Ok(()) => filtered += u64::from(run.records.len() == before),
                Err(error) if error.kind == ErrorKind::BadRecord => {
                    run.truncate(before);
                    let mut record = Rejected::new(&input.records, &*input.origin, end, error.message);
                    record.provenance.is_flawed = flaw.is_some();
                    rejected.push(record);
                }
                Err(error) => return Err(error),
            }
            run.attribute_to(end)?;
            end += 1;
        }
        let output = run.finish();
        let new_bytes =
            output.computed.iter().chain(&output.keys).chain([&output.records]).map(Column::memory_bytes).sum();
        Ok(Part { output, inputs: first..end, filtered, rejected, new_bytes })
    }
}

/// The state of shaping one part.
struct Run<'a> {
    shaper: &'a Shaper,
    input: &'a Input,
    decodes_to_json: bool,
    uses_meta: bool,
    transform: Option<Runner<'a>>,
    expressions: Vec<Computed<'a>>,
    records: ColumnBuilder,
    input_indexes: Vec<u32>,
    keys: ColumnBuilder,
    meta: Vec<u8>,
    quoted: Vec<u8>,
    transformed: Vec<u8>,
}

/// One of the sink's expressions, and its results.
struct Computed<'a> {
    field: &'static str,
    runner: Runner<'a>,
    result: Vec<u8>,
    column: ColumnBuilder,
}

impl<'a> Run<'a> {
    fn new(shaper: &'a Shaper, input: &'a Input) -> Self {
        let computed = |(field, program): &'a (&'static str, Transform)| Computed {
            field,
            runner: program.runner(),
            result: Vec::new(),
            column: ColumnBuilder::default(),
        };
        Self {
            shaper,
            input,
            decodes_to_json: input.codec.as_ref().is_some_and(|codec| codec.gives_json()),
            uses_meta: shaper.uses_meta(),
            transform: shaper.transform.as_ref().map(Transform::runner),
            expressions: shaper.expressions.iter().map(computed).collect(),
            records: ColumnBuilder::with_capacity(input.records.len(), input.records.byte_len()),
            input_indexes: Vec::with_capacity(input.records.len()),
            keys: ColumnBuilder::default(),
            meta: Vec::new(),
            quoted: Vec::new(),
            transformed: Vec::new(),
        }
    }

    fn shape(&mut self, index: usize, decoder: Option<&mut (dyn Decoder + '_)>) -> Result<()> {
        let max_bytes = self.shaper.max_record_bytes;
        if self.uses_meta {
            self.meta.clear();
            write_meta(&mut self.meta, &*self.input.origin, index);
        }
        let Some(record) = self.input.records.get(index) else {
            if !self.shaper.tombstones {
                return Ok(());
            }
            self.records.push_optional(None);
            return self.expressions.iter_mut().try_for_each(|one| one.evaluate(b"null", &self.meta, max_bytes));
        };
        if record.len() > max_bytes {
            let (length, limit) = (record.len(), Size(max_bytes as u64));
            return Err(Error::bad_record(format!(
                "the record has {length} bytes, past the limit of {limit} (`maxRecordSize`)"
            )));
        }
        let decoded = match decoder {
            Some(decoder) if self.transform.is_some() => decoder.decode_unchecked(record)?,
            Some(decoder) => decoder.decode(record)?,
            None => record,
        };
        let needs_json = self.shaper.json || self.transform.is_some() || !self.expressions.is_empty();
        let json = if needs_json && !self.decodes_to_json { quote(decoded, &mut self.quoted)? } else { decoded };

        let Some(transform) = &mut self.transform else {
            self.records.push(if self.shaper.json { json } else { decoded });
            return self.expressions.iter_mut().try_for_each(|one| one.evaluate(json, &self.meta, max_bytes));
        };
        self.transformed.clear();
        let count = transform.run(json, &self.meta, &mut self.transformed, max_bytes).map_err(Error::bad_record)?;
        let lines = self.transformed.strip_suffix(b"\n").unwrap_or_default();
        // Told the count, the split does not search the last output, which is usually the only one.
        for output in lines.splitn(count, |byte| *byte == b'\n') {
            self.records.push(output);
            self.expressions.iter_mut().try_for_each(|one| one.evaluate(output, &self.meta, max_bytes))?;
        }
        Ok(())
    }

    fn byte_len(&self) -> usize {
        let computed: usize = self.expressions.iter().map(|one| one.column.byte_len()).sum();
        self.records.byte_len() + self.keys.byte_len() + computed
    }

    fn truncate(&mut self, len: usize) {
        self.records.truncate(len);
        self.expressions.iter_mut().for_each(|one| one.column.truncate(len));
    }

    /// Notes that the latest outputs came of the input at `index`, and gives them their keys.
    fn attribute_to(&mut self, index: usize) -> Result<()> {
        self.input_indexes.resize(self.records.len(), index as u32);
        if let Some(ingest) = &self.shaper.key_prefix
            && self.keys.len() < self.records.len()
        {
            let id = self.input.origin.id(index).ok_or_else(|| Error::fatal(NO_IDS))?;
            for ordinal in 0..self.records.len() - self.keys.len() {
                self.keys.push_with(|key| write!(key, "{ingest}/{id}#{ordinal}").expect("memory can be written to"));
            }
        }
        Ok(())
    }

    fn finish(self) -> Output {
        Output {
            keys: self.shaper.key_prefix.is_some().then(|| self.keys.finish()),
            records: self.records.finish(),
            is_json: self.shaper.json || self.decodes_to_json || self.transform.is_some(),
            computed: self.expressions.into_iter().map(|one| one.column.finish()).collect(),
            input: self.input.records.clone(),
            origin: self.input.origin.clone(),
            input_indexes: Some(self.input_indexes),
            reservation: None,
        }
    }
}

impl Computed<'_> {
    fn evaluate(&mut self, json: &[u8], meta: &[u8], max_bytes: usize) -> Result<()> {
        let blame = |cause: &dyn std::fmt::Display| Error::bad_record(format!("the sink's `{}`: {cause}", self.field));
        self.result.clear();
        let count = self.runner.run(json, meta, &mut self.result, max_bytes).map_err(|error| blame(&error))?;
        if count > 1 {
            return Err(blame(&format_args!("it gave {count} values, where one is needed")));
        }
        match self.result.trim_ascii_end() {
            b"" | b"null" => self.column.push_optional(None),
            [b'"', text @ .., b'"'] if !text.contains(&b'\\') => self.column.push(text),
            escaped @ [b'"', ..] => {
                self.column.push(serde_json::from_slice::<String>(escaped).map_err(|error| blame(&error))?.as_bytes());
            }
            other => self.column.push(other),
        }
        Ok(())
    }
}

/// jq sees a raw record as a string, as with `jq --raw-input`.
fn quote<'a>(raw: &[u8], quoted: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let text = str::from_utf8(raw).map_err(|error| Error::bad_record(format!("jq needs text: {error}")))?;
    quoted.clear();
    slicework_json::write_string(quoted, text);
    Ok(quoted)
}
