//! Lets the outsiders that reach one run at about the same time share one decision and one commit.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Storage, WriteLock};
use crate::engine::per_run::PerRun;
use crate::model::error::{Code, Error};
use crate::model::rows::RunKey;

type Queue<Item, Receipt> = Mutex<Vec<(Item, oneshot::Sender<Result<Receipt, Error>>)>>;

/// For each run, the items that wait for its write lock, each with the channel for its receipt.
pub struct WriteQueues<Item, Receipt>(PerRun<Queue<Item, Receipt>>);

impl<Item, Receipt> Default for WriteQueues<Item, Receipt> {
    fn default() -> Self {
        Self(PerRun::default())
    }
}

impl<Item: Send + 'static, Receipt: Clone + Send + 'static> WriteQueues<Item, Receipt> {
    /// Adds an item to the run's queue, and waits for its receipt. If the queue was empty, `write` gets whatever has joined
    /// it by the time that the lock is free, and returns a receipt or a refusal for each.
    pub async fn submit<Written>(
        &self,
        storage: &Arc<Storage>,
        run: RunKey,
        item: Item,
        write: impl FnOnce(Vec<Item>, WriteLock) -> Written + Send + 'static,
    ) -> Result<Receipt, Error>
    where
        Written: Future<Output = Result<Vec<Result<Receipt, Error>>, Error>> + Send,
    {
        let (sender, receiver) = oneshot::channel();
        let queue = self.0.hold(run);
        let is_first = {
            let mut queued = queue.lock();
            queued.push((item, sender));
            queued.len() == 1
        };
        if is_first {
            let locks = storage.clone();
            // This is a task of its own, so that the other items are still written if the first caller hangs up.
            storage.tasks.spawn(async move {
                let lock = locks.write_lock(run).await;
                let (items, senders): (Vec<_>, Vec<_>) = std::mem::take(&mut *queue.lock()).into_iter().unzip();
                let receipts = write(items, lock).await.unwrap_or_else(|error| vec![Err(error); senders.len()]);
                for (sender, receipt) in senders.into_iter().zip(receipts) {
                    let _ = sender.send(receipt);
                }
            });
        }
        receiver.await.unwrap_or_else(|_| Err(Error::new(Code::Unavailable, "the host has stopped; send again")))
    }
}
