//! The contract between slicework and its connectors: all that a connector's author must learn.
//!
//! A source is a [`SourceConfig`] that builds a [`Source`], which opens a [`Reader`] for each slice.
//! A sink is a [`SinkConfig`] that builds a [`Sink`], which opens a [`Writer`] for each slice.
//!
//! The runtime owns the loop between them: ordering, retry, back-off, the rate limit, memory, dead
//! letters and shutdown. A connector that meets a fault returns an [`Error`], and is opened again.

mod access;
mod batch;
mod column;
pub mod config;
mod context;
mod error;
pub mod format;
mod meter;
mod output;
mod progress;
mod registry;
mod sink;
mod source;
mod split;
mod threads;

pub use access::{Access, TOKEN_PREFIX};
pub use async_trait::async_trait;
pub use batch::{Batch, Commit, Flaw, Header, Origin};
pub use column::{Column, ColumnBuilder, Span};
pub use context::{Condition, Context, Gap, Report, Work};
pub use error::{Error, ErrorKind, Result};
pub use meter::{Meter, unblock};
pub use output::{Framing, Output, Provenance, Rejected};
pub use progress::{Mark, Progress};
pub use registry::{Entry, Registry, SinkConfig, SinkSetup, SourceConfig, SourceSetup};
pub use sink::{Confirmation, Destination, Expression, Needs, Receipt, Sink, Writer};
pub use source::{Limit, Reach, Reader, Resume, Slice, Source};
pub use split::{Portion, Split, Stretch};
pub use threads::Threads;
