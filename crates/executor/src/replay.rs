//! Sends dead letters through an ingest's format, transform and sink once more.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use slicework_connector::format::Format;
use slicework_connector::{
    ColumnBuilder, Context, Error, Header, Limit, Origin, Output, Rejected, Report, Result, Writer,
};

use crate::cores::SHAPERS;
use crate::letter::{Letter, Metadata};
use crate::narrow::Narrower;
use crate::{Allowance, Input, Pipeline};

const FLAWED: &str = "they do not hold a whole, sound record";
const NO_METADATA: &str = "the ingest needs their metadata, which was not kept when they were rejected";

/// One replay, which takes its letters a batch at a time.
pub struct Replay<'a> {
    pipeline: &'a Pipeline,
    format: &'a dyn Format,
    limit: Limit,
    context: Context,
    sink: Narrower<'a>,
    /// Writes the letters that stay to the last of the dead-letter sinks, which is the host's folder.
    keeper: Option<Box<dyn Writer>>,
}

/// What became of some letters.
#[derive(Debug, Default)]
pub struct Fates {
    /// Durable in the sink, or filtered.
    pub replayed: u64,
    /// Tried, and kept with a new reason.
    pub rejected_again: u64,
    /// Kept without a try, by why.
    pub untried: BTreeMap<String, u64>,
}

/// Letters of one stream, or of none, as the origin of their records.
struct Bundle(Vec<Letter>);

impl<'a> Replay<'a> {
    /// A replay whose sinks say on `report` why they wait.
    pub fn new(pipeline: &'a Pipeline, format: &'a dyn Format, allowance: &Allowance, report: Report) -> Self {
        let context = Context { slice: 0, memory_bytes: allowance.connector_bytes(), report, preview: false };
        let mut limit = allowance.batch_limit();
        pipeline.rate.iter().for_each(|rate| limit.records = limit.records.min(rate.batch_records()));
        let sink = Narrower::for_replay(&*pipeline.sink, context.clone());
        Self { pipeline, format, limit, context, sink, keeper: None }
    }

    /// How large a batch of lines may be.
    pub fn limit(&self) -> Limit {
        self.limit
    }

    /// Replays the letters on `lines`. Once it has returned, each is durable in the sink or in a new letter.
    pub async fn take(&mut self, lines: Vec<Vec<u8>>) -> Result<Fates> {
        if let Some(rate) = &self.pipeline.rate {
            rate.ready().await;
            rate.spend(lines.len());
        }
        let (mut fates, mut kept, mut bundles) = (Fates::default(), ColumnBuilder::default(), Vec::<Bundle>::new());
        for line in lines {
            match Letter::parse(&line).and_then(|letter| self.admit(letter)) {
                Ok(letter) => match bundles.last_mut().filter(|bundle| stream(&bundle.0[0]) == stream(&letter)) {
                    Some(bundle) => bundle.0.push(letter),
                    None => bundles.push(Bundle(vec![letter])),
                },
                Err(obstacle) => {
                    *fates.untried.entry(obstacle.into()).or_default() += 1;
                    kept.push(&line);
                }
            }
        }
        for bundle in bundles {
            self.try_bundle(Arc::new(bundle), &mut fates, &mut kept).await?;
        }
        if !kept.is_empty() {
            self.keep(Output::new(kept.finish(), true)).await.map_err(|error| error.at("dead letters"))?;
        }
        Ok(fates)
    }

    /// Closes its writers.
    pub async fn close(self) -> Result<()> {
        let writers = [self.sink.into_writer().await?, self.keeper];
        for mut writer in writers.into_iter().flatten() {
            writer.close().await?;
        }
        Ok(())
    }

    /// Refuses a letter that would give another record than the one that was rejected.
    fn admit(&self, letter: Letter) -> Result<Letter, &'static str> {
        let shaper = &self.pipeline.shaper;
        let lacks_metadata = match letter.preamble {
            // A stream's records have nothing but an id.
            Some(_) => letter.version == 1 && shaper.uses_meta(),
            None => letter.metadata.is_none() && self.pipeline.uses_metadata(),
        };
        if letter.flawed {
            Err(FLAWED)
        } else if lacks_metadata || shaper.key_prefix.is_some() && letter.id.is_none() {
            Err(NO_METADATA)
        } else {
            Ok(letter)
        }
    }

    async fn try_bundle(&mut self, bundle: Arc<Bundle>, fates: &mut Fates, kept: &mut ColumnBuilder) -> Result<()> {
        let letters = &bundle.0;
        let codec = match stream(&letters[0]) {
            Some((name, preamble)) => self.format.stream_codec(name, preamble),
            None => self.format.message_codec(),
        };
        let codec = match codec {
            Ok(codec) => codec,
            Err(obstacle) => {
                *fates.untried.entry(obstacle.message).or_default() += letters.len() as u64;
                letters.iter().for_each(|letter| kept.push_with(|out| letter.write(out)));
                return Ok(());
            }
        };
        let mut records = ColumnBuilder::default();
        letters.iter().for_each(|letter| records.push_optional((!letter.tombstone).then_some(&letter.data.0[..])));
        let input = Input { records: records.finish(), origin: bundle.clone(), codec, flaws: Vec::new() };
        let rejected = self.deliver(Arc::new(input)).await?;
        fates.replayed += (letters.len() - rejected.len()) as u64;
        fates.rejected_again += rejected.len() as u64;
        for (index, reason) in rejected {
            let reason = (self.pipeline.scrub)(&reason);
            let letter = Letter { time: Some(Timestamp::now()), reason, ..letters[index].clone() };
            kept.push_with(|out| letter.write(out));
        }
        Ok(())
    }

    /// Waits until the outputs are durable, and returns why each of the other records was rejected.
    async fn deliver(&mut self, input: Arc<Input>) -> Result<BTreeMap<usize, String>> {
        let (mut reasons, mut first) = (BTreeMap::new(), 0);
        while first < input.records.len() {
            let (shaper, input, max_bytes) = (self.pipeline.shaper.clone(), input.clone(), 4 * self.limit.bytes);
            let mut part = SHAPERS.run(move || shaper.shape(&input, first, max_bytes)).await?;
            first = part.inputs.end;
            if !part.output.records.is_empty() {
                let receipt = self.sink.write(part.output).await?;
                self.sink.flush().await?;
                part.rejected.extend(receipt.wait().await?);
            }
            reasons.extend(part.rejected.into_iter().map(|Rejected { index, reason, .. }| (index, reason)));
        }
        Ok(reasons)
    }

    async fn keep(&mut self, letters: Output) -> Result<()> {
        let folder = self.pipeline.dead_letters.last().expect("an ingest has a folder for its dead letters");
        let keeper = match &mut self.keeper {
            Some(keeper) => keeper,
            none => none.insert(folder.open(self.context.clone()).await?),
        };
        let receipt = keeper.write(letters).await?;
        keeper.flush().await?;
        receipt.wait().await?.pop().map_or(Ok(()), |refused| Err(Error::fatal(refused.reason)))
    }
}

/// The name and the preamble of the stream that a letter's record was found in.
fn stream(letter: &Letter) -> Option<(&str, &[u8])> {
    Some((letter.position["file"].as_str()?, &letter.preamble.as_ref()?.0[..]))
}

impl Bundle {
    fn metadata(&self, index: usize) -> Option<&Metadata> {
        self.0[index].metadata.as_ref()
    }
}

impl Origin for Bundle {
    fn position(&self, index: usize) -> Value {
        self.0[index].position.clone()
    }

    fn id(&self, index: usize) -> Option<String> {
        self.0[index].id.clone()
    }

    fn key(&self, index: usize) -> Option<&[u8]> {
        Some(&self.metadata(index)?.key.as_ref()?.0)
    }

    fn headers(&self, index: usize) -> Vec<Header<'_>> {
        let headers = self.metadata(index).into_iter().flat_map(|metadata| &metadata.headers);
        headers.map(|(name, value)| (&name.0[..], value.as_ref().map(|value| &value.0[..]))).collect()
    }

    fn timestamp_ms(&self, index: usize) -> Option<i64> {
        self.metadata(index)?.timestamp
    }
}
