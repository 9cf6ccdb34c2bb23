//! Shows each queue's tasks and workers.

use std::collections::BTreeMap;

use super::Queues;
use crate::engine::types::Queue;
use crate::model::task::{QueueTotals, WorkerRow};
use crate::store;

impl Queues {
    /// Lists the queues of one namespace or of all, each with its namespace, in the order of their names.
    pub async fn list(&self, namespace: Option<&str>) -> store::Result<Vec<(String, Queue)>> {
        let store = self.deps.storage.queues();
        let mut queues = BTreeMap::<_, Queue>::new();
        for QueueTotals { namespace, queue, waiting, claimed, oldest_at } in store.queue_totals(namespace).await? {
            let queue = queues.entry((namespace, queue)).or_default();
            queue.waiting += waiting;
            queue.claimed += claimed;
            queue.oldest_at = queue.oldest_at.or(oldest_at);
        }
        let mut workers = store.all_workers(self.deps.environment.now()).await?;
        workers.retain(|row| namespace.is_none_or(|namespace| row.namespace == namespace));
        workers.sort_by(|left, right| left.worker.name.cmp(&right.worker.name));
        for WorkerRow { namespace, queue, worker, .. } in workers {
            queues.entry((namespace, queue)).or_default().workers.push(worker);
        }
        // Metrics list all namespaces, and have no use for names.
        for ((namespace, name), queue) in
            queues.iter_mut().filter(|(_, queue)| namespace.is_some() && queue.waiting > 0)
        {
            queue.next_task = store.offers(namespace, name, None, 1).await?.pop().map(|offer| offer.name);
        }
        Ok(queues.into_iter().map(|((namespace, name), queue)| (namespace, Queue { name, ..queue })).collect())
    }
}
