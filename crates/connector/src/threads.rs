//! A pool of threads for blocking work, with a limit.

use std::sync::Arc;

use tokio::runtime::{Builder, Runtime};

use crate::unblock;

/// Threads for many slices to share, where [`unblock`] would start hundreds, each with a heap of its own. They start
/// as needed, take work from one queue, and end when idle. Clones share them.
#[derive(Clone)]
pub struct Threads(Arc<Pool>);

/// Only the runtime's blocking threads are used.
struct Pool(Option<Runtime>);

impl Threads {
    /// At most `a_core` threads for each core.
    pub fn new(name: &str, a_core: usize) -> Self {
        let most = a_core * std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_current_thread().max_blocking_threads(most).thread_name(name).build();
        Self(Arc::new(Pool(Some(runtime.expect("a runtime without drivers needs nothing from the system")))))
    }

    /// Like [`unblock`]. `work` cannot spawn tasks or use timers.
    pub fn run<T, W>(&self, work: W) -> impl Future<Output = T> + Send + '_
    where
        T: Send + 'static,
        W: FnOnce() -> T + Send + 'static,
    {
        let _pool = self.0.0.as_ref().map(Runtime::enter);
        unblock(work)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A plain drop would wait for the threads, which a task may not.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
