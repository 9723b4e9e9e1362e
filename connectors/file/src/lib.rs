//! The `file` source and sink. Neither knows any format.

mod sink;
mod source;
mod threads;

pub use sink::FileSinkConfig;
pub use source::FileSourceConfig;
