//! How long the upload of a body may take. With one fixed limit, a slow line would never finish any.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aws_sdk_s3::config::Builder;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use slicework_aws::ATTEMPT_TIMEOUT;
use tokio::time::Instant;

/// It is also how long a connection that has died in silence can hold an upload up.
const LONGEST: Duration = Duration::from_secs(16 * 60);

/// A writer's uploads share one line, and so share this.
#[derive(Default)]
pub struct Patience {
    seconds: AtomicU64,
}

impl Patience {
    /// Gives `upload` its limit, and the next one twice as long as this one took.
    pub async fn allow<Upload: Future>(&self, upload: impl FnOnce(Duration) -> Upload) -> Upload::Output {
        let limit = Duration::from_secs(self.seconds.load(Relaxed)).clamp(ATTEMPT_TIMEOUT, LONGEST);
        let started = Instant::now();
        let outcome = upload(limit).await;
        self.seconds.store(2 * started.elapsed().as_secs(), Relaxed);
        outcome
    }
}

/// The SDK's tries share the limit, as one that has run out of time would do so again.
pub fn within(limit: Duration) -> Builder {
    let timeouts = TimeoutConfig::builder().disable_operation_attempt_timeout().operation_timeout(limit);
    Builder::new().timeout_config(timeouts.build())
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_limit_follows_the_line() {
        let (patience, mut succeeded) = (Patience::default(), Vec::new());
        for seconds in [200, 200, 200, 300, 1, 61] {
            let upload = |limit| timeout(limit, sleep(Duration::from_secs(seconds)));
            succeeded.push(patience.allow(upload).await.is_ok());
        }
        assert_eq!(succeeded, [false, false, true, true, true, false]);
    }
}
