//! The prefix that keeps one cluster's keys apart from everything else in etcd.

use std::sync::Arc;

use super::messages::{KeyRange, KeyValue, RangeRequest};
use crate::{Entry, Lease};

/// Ends in a slash, so that `blue` does not contain `blue2`.
#[derive(Clone)]
pub(super) struct Namespace(Arc<str>);

impl Namespace {
    pub fn new(name: &str) -> Self {
        Self(format!("{name}/").into())
    }

    pub fn key(&self, key: &str) -> Vec<u8> {
        [self.0.as_bytes(), key.as_bytes()].concat()
    }

    pub fn only(&self, key: &str) -> KeyRange {
        KeyRange { key: self.key(key), range_end: Vec::new() }
    }

    pub fn range(&self, prefix: &str) -> KeyRange {
        let key = self.key(prefix);
        let mut range_end = key.clone();
        // UTF-8 has no byte 0xFF, so there is no carry.
        *range_end.last_mut().expect("a namespace is never empty") += 1;
        KeyRange { key, range_end }
    }

    /// The cheapest read that only a member in touch with a quorum can answer.
    pub fn probe(&self) -> RangeRequest {
        RangeRequest { key: self.key(""), ..RangeRequest::default() }
    }

    pub fn entry(&self, KeyValue { key, mod_revision, value, lease }: KeyValue) -> Entry {
        Entry {
            key: String::from_utf8_lossy(&key[self.0.len()..]).into_owned(),
            value: value.into(),
            revision: mod_revision,
            lease: (lease != 0).then_some(Lease(lease)),
        }
    }
}
