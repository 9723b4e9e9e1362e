//! Confirms writes to a keyspace of one replica, whose node answers before a write would outlive its process.
//!
//! By default a node marks its commit log as readable every 100 ms, and replays it only up to the last mark. Other
//! replicas make up for that. Without them, a write counts once every node that may have it has run on for some time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use scylla::cluster::Node;
use slicework_connector::{Receipt, Rejected, Result};

use crate::keyspace::Keyspace;

const MARKED_WITHIN: Duration = Duration::from_secs(1);

/// One run of the process of each node that holds a part of the keyspace.
#[derive(PartialEq)]
pub(crate) struct LoneReplica {
    holders: Holders,
    /// By host id.
    generations: BTreeMap<u128, i32>,
}

#[derive(Clone, Debug, PartialEq)]
enum Holders {
    Cluster,
    DataCentre(String),
}

impl LoneReplica {
    /// `None`: the keyspace has several replicas.
    pub async fn of(keyspace: &Keyspace) -> Result<Option<Arc<Self>>> {
        let Some(holders) = Holders::of_lone_replica(&keyspace.replication().await?) else { return Ok(None) };
        Ok(Some(Arc::new(Self::running(keyspace, holders).await?)))
    }

    /// A receipt for what has just been written.
    pub fn confirm(self: Arc<Self>, keyspace: Arc<Keyspace>, rejected: Vec<Rejected>) -> Receipt {
        let (confirmation, receipt) = Receipt::pending();
        tokio::spawn(async move {
            tokio::time::sleep(MARKED_WITHIN).await;
            confirmation.settle(match Self::running(&keyspace, self.holders.clone()).await {
                Ok(now) if now == *self => Ok(rejected),
                Ok(_) => Err(keyspace.fault("a node has restarted, joined or left, so the last writes may be lost")),
                Err(error) => Err(error),
            });
        });
        receipt
    }

    async fn running(keyspace: &Keyspace, holders: Holders) -> Result<Self> {
        let (mut ids, mut asked) = (Vec::new(), Vec::new());
        for node in keyspace.nodes() {
            if holders.include(node.datacenter.as_deref()) {
                ids.push(node.host_id.as_u128());
                asked.push(generation(keyspace, node));
            }
        }
        let generations = try_join_all(asked).await?;
        Ok(Self { holders, generations: ids.into_iter().zip(generations).collect() })
    }
}

impl Holders {
    /// Besides its `class`, `replication` has a count for the whole cluster, or one for each data centre.
    fn of_lone_replica(replication: &BTreeMap<String, String>) -> Option<Self> {
        let counts = Vec::from_iter(replication.iter().filter(|(key, count)| *key != "class" && *count != "0"));
        match counts[..] {
            [(key, count)] if count == "1" && key == "replication_factor" => Some(Self::Cluster),
            [(key, count)] if count == "1" => Some(Self::DataCentre(key.clone())),
            _ => None,
        }
    }

    fn include(&self, data_centre: Option<&str>) -> bool {
        match self {
            Self::Cluster => true,
            Self::DataCentre(name) => data_centre.is_none_or(|known| known == name.as_str()),
        }
    }
}

async fn generation(keyspace: &Keyspace, node: Arc<Node>) -> Result<i32> {
    let rows = keyspace.rows_at::<(i32,)>(node, "SELECT gossip_generation FROM system.local".into()).await?;
    rows.first().map(|&(generation,)| generation).ok_or_else(|| keyspace.fault("system.local is empty"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holders(counts: &[(&str, &str)]) -> Option<Holders> {
        let entries = counts.iter().chain(&[("class", "any")]);
        Holders::of_lone_replica(&entries.map(|(key, count)| (key.to_string(), count.to_string())).collect())
    }

    #[test]
    fn every_node_that_may_hold_the_only_replica_is_watched() {
        assert_eq!(holders(&[("replication_factor", "1")]), Some(Holders::Cluster));
        let east = holders(&[("east", "1"), ("west", "0")]).unwrap();
        assert!(east.include(Some("east")) && east.include(None) && !east.include(Some("west")));
        assert_eq!(holders(&[("replication_factor", "3")]), None);
        assert_eq!(holders(&[("east", "2")]), None);
        assert_eq!(holders(&[("east", "1"), ("west", "1")]), None);
    }
}
