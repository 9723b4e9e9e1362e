//! The threads that decode and transform: one for each core.
//!
//! With more threads than that, the kernel stacks them on one core while another idles.

use std::num::NonZero;
use std::sync::LazyLock;

use slicework_connector::Threads;

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

pub(crate) static SHAPERS: LazyLock<Threads> = LazyLock::new(|| Threads::new("shape", 1));
