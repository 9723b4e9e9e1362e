//! A session with one keyspace: its statements, its schema and its format's version.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use scylla::client::caching_session::CachingSession;
use scylla::cluster::Node;
use scylla::deserialize::row::DeserializeRow;
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use scylla::response::query_result::QueryResult;
use scylla::serialize::row::SerializeRow;
use scylla::statement::Statement;
use scylla::statement::batch::{Batch, BatchType};
use scylla::value::{CqlTimestamp, CqlValue, Row};
use slicework_connector::{Error, Result};
use tokio::sync::Semaphore;
use xxhash_rust::xxh3::xxh3_128;

use crate::Connection;
use crate::tables::{splits, time_slices};
use crate::time::{Nanos, SECOND};

const VERSION: i32 = 1;
const FORMAT_TABLE: &str = "time_series_format";
const FORMAT_COLUMNS: &str = "id int PRIMARY KEY, version int, time_slice_seconds bigint";
const MOST_REPLICAS: usize = 3;
const PREPARED_STATEMENTS: usize = 1024;
pub(crate) const REQUESTS_AT_ONCE: usize = 64;

/// It displays as its name in CQL.
pub(crate) struct Keyspace {
    session: CachingSession,
    requests: Semaphore,
    name: String,
    /// For messages.
    pub label: String,
    /// The length of every time slice, fixed when the keyspace was first used.
    pub slice_seconds: i64,
}

pub(crate) trait Values: SerializeRow + Send + Sync {}
impl<T: SerializeRow + Send + Sync> Values for T {}

pub(crate) trait Columns: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> + Send + 'static {}
impl<T: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> + Send + 'static> Columns for T {}

impl Keyspace {
    /// Opens a keyspace that a sink has set up.
    pub async fn open(connection: &Connection) -> Result<Arc<Self>> {
        Self::connect(connection).await?.with_format().await
    }

    /// Opens a keyspace, and first makes whatever is missing of it.
    pub async fn create(connection: &Connection, slice_seconds: i64) -> Result<Arc<Self>> {
        let keyspace = Self::connect(connection).await?;
        if keyspace.format().await?.is_none() {
            keyspace.create_itself().await?;
            keyspace.create_table(time_slices::TABLE, time_slices::COLUMNS).await?;
            keyspace.create_table(splits::TABLE, splits::COLUMNS).await?;
            keyspace.create_table(FORMAT_TABLE, FORMAT_COLUMNS).await?;
            // Last, as it says that the rest is there.
            let insert = format!(
                "INSERT INTO {keyspace}.{FORMAT_TABLE} (id, version, time_slice_seconds) VALUES (0, ?, ?) IF NOT EXISTS"
            );
            keyspace.swap(insert, (VERSION, slice_seconds)).await?;
        }
        keyspace.with_format().await
    }

    pub fn slice_length(&self) -> Nanos {
        self.slice_seconds * SECOND
    }

    /// Runs a statement that is safe to repeat.
    pub async fn run(&self, cql: String, values: impl Values) -> Result<QueryResult> {
        self.execute(repeatable(cql), values).await
    }

    /// The rows of a query whose answer is known to be small.
    pub async fn rows<T: Columns>(&self, cql: String, values: impl Values) -> Result<Vec<T>> {
        self.parse(self.run(cql, values).await?)
    }

    /// The rows that one node gives for a query of its own tables.
    pub async fn rows_at<T: Columns>(&self, node: Arc<Node>, cql: String) -> Result<Vec<T>> {
        let (address, mut statement) = (node.address, repeatable(cql));
        let only_there = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::Node(node), None);
        statement.set_load_balancing_policy(Some(only_there));
        let answer = Box::pin(self.session.get_session().query_unpaged(statement, ())).await;
        self.parse(answer.map_err(|error| self.fault(format_args!("node {address}: {error}")))?)
    }

    /// The rows of any query, a page at a time.
    pub async fn stream<T: Columns>(&self, cql: String, values: impl Values) -> Result<BoxStream<'static, Result<T>>> {
        let pages = self.session.execute_iter(repeatable(cql), values).await.map_err(|error| self.fault(error))?;
        let (rows, label) = (pages.rows_stream::<T>().map_err(|error| self.fault(error))?, self.label.clone());
        Ok(rows.map_err(move |error| Error::transient(error).at(&label)).boxed())
    }

    /// Runs a conditional statement, and says whether its condition held.
    pub async fn swap(&self, cql: String, values: impl Values) -> Result<bool> {
        let answer: Vec<Row> = self.parse(self.execute(Statement::new(cql), values).await?)?;
        Ok(answer.first().and_then(|row| row.columns.first()) == Some(&Some(CqlValue::Boolean(true))))
    }

    /// Runs a statement for each of `rows`, which share a partition, as one mutation.
    pub async fn run_for_each(&self, cql: String, rows: Vec<impl Values>) -> Result<()> {
        let prepared =
            self.session.add_prepared_statement(&repeatable(cql)).await.map_err(|error| self.fault(error))?;
        let mut batch = Batch::new_with_statements(BatchType::Unlogged, vec![prepared.into(); rows.len()]);
        batch.set_is_idempotent(true);
        let _turn = self.requests.acquire().await;
        self.session.get_session().batch(&batch, rows).await.map(drop).map_err(|error| self.fault(error))
    }

    pub async fn tables(&self) -> Result<BTreeSet<String>> {
        let query = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?";
        Ok(self.rows::<(String,)>(query.into(), (&self.name,)).await?.into_iter().map(|(name,)| name).collect())
    }

    pub async fn create_table(&self, name: &str, columns: &str) -> Result<()> {
        // Two nodes that are asked at once would each give it a random id, and then disagree for good.
        let mut id = format!("{:032x}", xxh3_128(format!("{}.{name}", self.name).as_bytes()));
        [20, 16, 12, 8].into_iter().for_each(|at| id.insert(at, '-'));
        self.alter(format!("CREATE TABLE IF NOT EXISTS {self}.{name} ({columns}) WITH ID = '{id}'")).await
    }

    pub async fn drop_table(&self, name: &str) -> Result<()> {
        self.alter(format!("DROP TABLE IF EXISTS {self}.{name}")).await
    }

    /// The time by the clock of one of the nodes.
    pub async fn clock(&self) -> Result<Nanos> {
        let times = self.rows::<(CqlTimestamp,)>("SELECT toTimestamp(now()) FROM system.local".into(), ()).await?;
        Ok(times.first().map_or(0, |(time,)| time.0.saturating_mul(SECOND / 1000)))
    }

    /// When it was set up, in microseconds. Replicas and restored snapshots share it, and a namesake does not.
    pub async fn birth(&self) -> Result<i64> {
        let query = format!("SELECT writetime(version) FROM {self}.{FORMAT_TABLE} WHERE id = 0");
        self.rows(query, ()).await?.pop().map(|(birth,)| birth).ok_or_else(|| self.fault("it has been emptied"))
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.session.get_session().get_cluster_state().get_nodes_info().to_vec()
    }

    pub async fn replication(&self) -> Result<BTreeMap<String, String>> {
        let query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?";
        let mut rows = self.rows::<(BTreeMap<String, String>,)>(query.into(), (&self.name,)).await?;
        rows.pop().map(|(replication,)| replication).ok_or_else(|| self.fault("it has been dropped"))
    }

    pub fn fault(&self, cause: impl fmt::Display) -> Error {
        Error::transient(cause).at(&self.label)
    }

    async fn connect(connection: &Connection) -> Result<Self> {
        Ok(Self {
            // The driver's future is large.
            session: CachingSession::from(Box::pin(connection.open()).await?, PREPARED_STATEMENTS),
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            name: connection.keyspace.clone(),
            label: connection.label(),
            slice_seconds: 0,
        })
    }

    async fn format(&self) -> Result<Option<(i32, i64)>> {
        if !self.tables().await?.contains(FORMAT_TABLE) {
            return Ok(None);
        }
        let query = format!("SELECT version, time_slice_seconds FROM {self}.{FORMAT_TABLE} WHERE id = 0");
        Ok(self.rows(query, ()).await?.pop())
    }

    async fn with_format(self) -> Result<Arc<Self>> {
        match self.format().await? {
            Some((VERSION, slice_seconds)) => Ok(Arc::new(Self { slice_seconds, ..self })),
            Some((version, _)) => Err(Error::fatal(format!(
                "{}: its format is version {version}, and this release knows only {VERSION}; upgrade slicework",
                self.label
            ))),
            None => Err(self.fault("no `timeseries` sink has written there yet; check `keyspace`")),
        }
    }

    /// It looks first, so that a role that may only use a keyspace of its own is not refused.
    async fn create_itself(&self) -> Result<()> {
        let query = "SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = ?";
        if !self.rows::<(String,)>(query.into(), (&self.name,)).await?.is_empty() {
            return Ok(());
        }
        let cluster = self.session.get_session().get_cluster_state();
        let replicas = replicas(cluster.get_nodes_info().iter().filter_map(|node| node.datacenter.as_deref()));
        self.alter(format!(
            "CREATE KEYSPACE IF NOT EXISTS {self} WITH replication = {{'class': 'NetworkTopologyStrategy'{replicas}}}"
        ))
        .await
    }

    /// The driver returns once the nodes agree on the new schema.
    async fn alter(&self, cql: String) -> Result<()> {
        Box::pin(self.session.get_session().query_unpaged(cql, ())).await.map(drop).map_err(|error| self.fault(error))
    }

    async fn execute(&self, statement: Statement, values: impl Values) -> Result<QueryResult> {
        let _turn = self.requests.acquire().await;
        Box::pin(self.session.execute_unpaged(statement, values)).await.map_err(|error| self.fault(error))
    }

    fn parse<T: Columns>(&self, answer: QueryResult) -> Result<Vec<T>> {
        let answer = answer.into_rows_result().map_err(|error| self.fault(error))?;
        let rows = answer.rows::<T>().map_err(|error| self.fault(error))?;
        rows.map(|row| row.map_err(|error| self.fault(error))).collect()
    }
}

impl fmt::Display for Keyspace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Quoted, as it may be a keyword or start with a digit.
        write!(formatter, "\"{}\"", self.name)
    }
}

fn repeatable(cql: String) -> Statement {
    let mut statement = Statement::new(cql);
    statement.set_is_idempotent(true);
    statement
}

/// The entries of a replication map, given the data centre of each node.
fn replicas<'a>(data_centres: impl Iterator<Item = &'a str>) -> String {
    let mut nodes = BTreeMap::<_, usize>::new();
    data_centres.for_each(|name| *nodes.entry(name.replace('\'', "''")).or_default() += 1);
    nodes.iter().map(|(name, nodes)| format!(", '{name}': {}", MOST_REPLICAS.min(*nodes))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_data_centre_gets_as_many_replicas_as_it_has_nodes_up_to_three() {
        let nodes = ["east", "o'hare", "east", "west", "east", "east", "west"];
        assert_eq!(super::replicas(nodes.into_iter()), ", 'east': 3, 'o''hare': 1, 'west': 2");
    }
}
