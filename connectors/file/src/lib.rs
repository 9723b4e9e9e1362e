//! The `file` source and sink. Neither knows any format.

mod sink;
mod source;

pub use sink::FileSinkConfig;
pub use source::FileSourceConfig;

/// How many of an ingest's slices may do one kind of blocking work at once, for each core.
const THREADS_A_CORE: usize = 8;
