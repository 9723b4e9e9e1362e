//! The blocking threads that an ingest's slices share, so that a thousand slices do not start a thousand.

use std::sync::Arc;

use slicework_connector::unblock;
use tokio::sync::Semaphore;

const THREADS_A_CORE: usize = 8;

#[derive(Clone)]
pub struct Threads(Arc<Semaphore>);

impl Default for Threads {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(THREADS_A_CORE * std::thread::available_parallelism().map_or(1, usize::from))))
    }
}

impl Threads {
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let _turn = self.0.acquire().await;
        unblock(work).await
    }
}
