use stepwell::Timestamp;
use stepwell::internal::Clock;
use tokio::sync::watch;

/// Stands still until a test moves it.
pub struct ManualClock(watch::Sender<Timestamp>);

impl ManualClock {
    pub fn new() -> Self {
        Self(watch::Sender::new(Timestamp::from_millis(1_800_000_000_000)))
    }

    pub fn advance(&self, millis: u64) {
        self.0.send_modify(|now| *now = now.plus_millis(millis));
    }

    pub fn millis(&self) -> u64 {
        self.now().millis()
    }
}

#[async_trait::async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.borrow()
    }

    async fn sleep_until(&self, time: Timestamp) {
        self.0.subscribe().wait_for(|now| *now >= time).await.unwrap();
    }
}
