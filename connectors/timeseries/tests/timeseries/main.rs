//! The sink, the reader and the worker, against one real Cassandra, in a keyspace for each test.

mod density;
mod resuming;
mod retention;
mod settings;
mod splitting;
#[path = "../support/mod.rs"]
mod support;
mod writing;
