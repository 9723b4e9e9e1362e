//! The ingests in the store, and how a definition becomes one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use slicework_connector::config::ConfigError;
use slicework_connector::{Reach, Resume, Slice};
use slicework_placement::{HostName, WorkUnits};
use slicework_store::{MAX_TRANSACTION_BYTES, Revision, Store, StoreError, Transaction};
use xxhash_rust::xxh3::xxh3_64;

use crate::definition::EVERY_HOST;
use crate::stored::{decode, encode_as};
use crate::{Environment, Ingest, journal};

pub(crate) const PREFIX: &str = "cluster/ingests/";
const VEILED: &str = "hash ";

/// An ingest as the store has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredIngest {
    /// Its name.
    pub name: String,
    /// A random id given at creation. Progress is kept under it, so a recreated ingest inherits none.
    pub incarnation: String,
    /// Grows whenever its slices must start again.
    pub generation: u64,
    /// As it was written, with its variables not filled in.
    pub definition: Value,
    /// The `type` of its source.
    pub source_type: String,
    /// The source's settings that give its progress meaning; only their hash, if a variable may have filled them in.
    pub progress_basis: String,
    /// How its source divided it. A slice that has split keeps its place, and its children come at the end.
    pub slices: Vec<Slice>,
    /// The splits so far, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<SplitRecord>,
    /// Whether its slices are held back.
    pub paused: bool,
    /// The only host that may run it, or [`EVERY_HOST`].
    pub pinned_to: Option<HostName>,
    /// Which hosts can read its source.
    pub reach: Reach,
    /// Whether another host could carry on from where one stopped.
    pub resumable: bool,
    /// The least memory that each slice needs.
    pub floor_bytes: u64,
    /// Whether its source is a live feed, which is spooled and whose owners overlap.
    #[serde(default)]
    pub live: bool,
    /// Whether a second host should listen to that feed.
    #[serde(default)]
    pub standby: bool,
    /// Whether `slices` holds a variable that came out as `auto`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_by_variable: bool,
}

/// One slice that became several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SplitRecord {
    /// Its index.
    pub parent: usize,
    /// Theirs. The first has the parent's counts too.
    pub children: Vec<usize>,
    /// When.
    #[schemars(with = "String")]
    pub at: jiff::Timestamp,
    /// What the parent needed.
    pub units: WorkUnits,
    /// Why.
    pub cause: String,
}

/// An ingest that is planned, and not yet stored.
pub struct Draft {
    /// What would be stored.
    pub stored: StoredIngest,
    /// The same, built for this host.
    pub ingest: Ingest,
    /// What it would replace.
    pub previous: Option<StoredIngest>,
    previous_revision: Option<Revision>,
}

/// Why a definition was not applied.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The definition is wrong.
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    /// It changes the ingest so that its progress means nothing.
    #[error("{0}, so the stored progress means nothing; pass --restart to start over")]
    NeedsRestart(String),
    /// Someone else changed the ingest meanwhile.
    #[error("the ingest was changed meanwhile; try again")]
    Conflict,
    /// The source could not be divided into slices.
    #[error(transparent)]
    Source(#[from] slicework_connector::Error),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl StoredIngest {
    /// Whether each host runs a copy of every slice.
    pub fn runs_everywhere(&self) -> bool {
        self.pinned_to.as_ref().is_some_and(|host| host.0 == EVERY_HOST)
    }

    /// The indexes of the slices that have not split.
    pub fn running_slices(&self) -> impl Iterator<Item = usize> {
        (0..self.slices.len()).filter(|index| !self.has_split(*index))
    }

    pub(crate) fn has_split(&self, index: usize) -> bool {
        self.splits.iter().any(|split| split.parent == index)
    }

    /// Whether its slices may split by themselves.
    pub(crate) fn divides(&self) -> bool {
        self.resumable
            && self.pinned_to.is_none()
            && self.definition.get("slices").is_none_or(|slices| slices == "auto" || self.auto_by_variable)
    }

    /// The `type` of each connector that it uses, after "source" or "sink".
    pub(crate) fn connectors(&self) -> impl Iterator<Item = (&str, &str)> {
        let sinks = ["sink", "deadLetter"].into_iter().filter_map(|field| {
            let settings = self.definition.get(field)?;
            settings.as_str().or(settings["type"].as_str()).filter(|name| !name.contains("${"))
        });
        sinks.map(|name| ("sink", name)).chain([("source", &*self.source_type)])
    }

    /// The slices that have not split, which together are its source's plan.
    pub(crate) fn plan(&self) -> Vec<Slice> {
        self.running_slices().map(|index| self.slices[index].clone()).collect()
    }

    /// Takes a new plan. If that has as many slices as the last, they keep their indexes, and so their counts.
    pub(crate) fn replan(&mut self, plan: Vec<Slice>) {
        let indexes = Vec::from_iter(self.running_slices());
        if indexes.len() == plan.len() {
            indexes.into_iter().zip(plan).for_each(|(index, slice)| self.slices[index] = slice);
        } else {
            (self.slices, self.splits) = (plan, Vec::new());
        }
    }

    /// `None`: it is too large to store.
    pub(crate) fn encode(&self) -> Option<Vec<u8>> {
        Some(encode_as(if self.splits.is_empty() { 1 } else { 2 }, self))
            .filter(|value| value.len() <= MAX_TRANSACTION_BYTES - 1024)
    }

    /// What its progress on `host` is kept under. Each copy has its own.
    pub(crate) fn journal(&self, host: Option<&HostName>) -> String {
        match host.filter(|_| self.runs_everywhere()) {
            Some(host) => format!("{}/{host}", self.incarnation),
            None => self.incarnation.clone(),
        }
    }
}

impl Draft {
    /// Plans the definition that was `written`, keeping the progress under its name unless `restart`.
    pub async fn plan(
        store: &dyn Store,
        environment: &Environment,
        written: &Value,
        restart: bool,
    ) -> Result<Self, ApplyError> {
        let name = Ingest::check(written, environment)?.definition.name;
        let (previous, previous_revision) = get(store, &name).await?.unzip();
        let mut kept = previous.as_ref().filter(|_| !restart);
        let mut incarnation = kept.map_or_else(random_id, |kept| kept.incarnation.clone());
        let mut ingest = Ingest::build(written, &incarnation, environment)?;
        if let Some(change) = kept.and_then(|kept| breaking_change(kept, &ingest)) {
            if journal::has_progress(store, &incarnation).await? {
                return Err(ApplyError::NeedsRestart(change));
            }
            (kept, incarnation) = (None, random_id());
            ingest = Ingest::build(written, &incarnation, environment)?;
        }
        let source = &ingest.pipeline.source;
        let last_plan = kept.map(StoredIngest::plan).unwrap_or_default();
        let wanted = match ingest.definition.slices {
            _ if source.resume() == Resume::Nothing => 1,
            // What splitting has found out need not be found again.
            None if kept.is_some_and(|kept| !kept.splits.is_empty()) => last_plan.len(),
            _ => ingest.wanted_slices(),
        };
        let plan = source.plan(wanted, &last_plan).await?;
        let live = source.resume() == Resume::Nothing && !source.sender_waits();
        let mut progress_basis = source.progress_basis();
        if ["source", "format"].iter().any(|field| written[field].to_string().contains("${")) {
            progress_basis = veil(&progress_basis, &incarnation);
        }
        let mut stored = StoredIngest {
            name,
            incarnation,
            generation: previous.as_ref().map_or(0, |previous| previous.generation),
            definition: written.clone(),
            source_type: ingest.source_type.to_owned(),
            progress_basis,
            slices: kept.map(|kept| kept.slices.clone()).unwrap_or_default(),
            splits: kept.map(|kept| kept.splits.clone()).unwrap_or_default(),
            paused: previous.as_ref().is_some_and(|previous| previous.paused),
            pinned_to: ingest.definition.pinned_to.as_deref().map(HostName::from),
            reach: source.reach(),
            resumable: source.resume() != Resume::Nothing,
            floor_bytes: source.floor_bytes() as u64,
            live,
            standby: live && source.standby(),
            auto_by_variable: ingest.definition.slices.is_none() && written["slices"].to_string().contains("${"),
        };
        stored.replan(if restart { source.start_over(plan)? } else { plan });
        if previous.as_ref() != Some(&stored) {
            stored.generation += 1;
        }
        Ok(Self { stored, ingest, previous, previous_revision })
    }

    /// Whether it carries on from an ingest that was stored before.
    pub fn continues(&self) -> bool {
        self.previous.as_ref().is_some_and(|previous| previous.incarnation == self.stored.incarnation)
    }

    /// Stores it, unless the ingest has changed since it was planned.
    pub async fn save(&self, store: &dyn Store) -> Result<(), ApplyError> {
        if self.previous.as_ref() == Some(&self.stored) {
            return Ok(());
        }
        let too_large =
            || ConfigError::at("slices", "the plan is too large to store; use fewer slices, or several ingests");
        let (key, value) = (key(&self.stored.name), self.stored.encode().ok_or_else(too_large)?);
        let mut transaction = Transaction::default().guard(&key, self.previous_revision).put(key, value, None);
        if let Some(previous) = self.previous.as_ref().filter(|_| !self.continues()) {
            transaction = transaction.delete_prefix(journal::prefix(&previous.incarnation));
        }
        store.commit(transaction).await?.map(drop).ok_or(ApplyError::Conflict)
    }
}

/// The ingest called `name`, and the revision at which it was stored.
pub async fn get(store: &dyn Store, name: &str) -> Result<Option<(StoredIngest, Revision)>, StoreError> {
    store.get(&key(name)).await?.map(|entry| Ok((decode(&entry)?, entry.revision))).transpose()
}

pub(crate) fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}

pub(crate) fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

fn breaking_change(stored: &StoredIngest, ingest: &Ingest) -> Option<String> {
    let basis = ingest.pipeline.source.progress_basis();
    if stored.source_type != ingest.source_type {
        return Some(format!("the source has changed from {} to {}", stored.source_type, ingest.source_type));
    }
    if stored.runs_everywhere() != (ingest.definition.pinned_to.as_deref() == Some(EVERY_HOST)) {
        return Some("`pinnedTo` has changed to or from `*`".into());
    }
    if stored.progress_basis == basis || stored.progress_basis == veil(&basis, &stored.incarnation) {
        return None;
    }
    Some(match &stored.progress_basis {
        veiled if veiled.starts_with(VEILED) => format!("how the source is read has changed to `{basis}`"),
        before => format!("how the source is read has changed from `{before}` to `{basis}`"),
    })
}

/// Enough of a hash to notice a change, and too little to give a secret back.
fn veil(basis: &str, incarnation: &str) -> String {
    format!("{VEILED}{:08x}", xxh3_64(format!("{incarnation}{basis}").as_bytes()) as u32)
}
