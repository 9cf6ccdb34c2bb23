//! Shares out the sockets that the host may have open to other servers, and keeps idle ones for reuse.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::connector::{Destination, Stream};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);

/// How many sockets fit the process's limit on open files. The API's connections may take half of that limit, and the
/// store, the cache and the relays' files need some of the rest.
pub fn sockets_for(files: u64) -> usize {
    let others = (files / 8).clamp(48, 1024);
    (files / 2).saturating_sub(others).clamp(4, u32::MAX.into()) as usize
}

/// Counts the sockets that one party is using. A party is a run, or one of the host's own requests. The count
/// changes only under the pool's lock.
#[derive(Clone, Default)]
pub struct Share(Arc<AtomicUsize>);

pub struct Pool {
    /// How many sockets may be open, idle ones included.
    limit: fn() -> usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    busy: usize,
    /// Oldest first.
    idle: VecDeque<Idle>,
    /// The parties that wait, each with its requests in order.
    queues: VecDeque<(Share, VecDeque<oneshot::Sender<Slot>>)>,
    is_swept: bool,
}

struct Idle {
    destination: Destination,
    stream: Box<dyn Stream>,
    until: Instant,
}

/// The right to use one socket.
pub struct Slot {
    pool: Arc<Pool>,
    share: Share,
}

/// Whether a party that is using `held` sockets may take another. No party can take them all, so a run with many slow
/// requests holds up no other: the last eighth goes only to parties that have none, and a party gets at most four fifths
/// of the rest that it finds free.
fn may_take(held: usize, busy: usize, limit: usize) -> bool {
    let free = limit.saturating_sub(busy);
    if held == 0 { free > 0 } else { held < 4 * free.saturating_sub(limit.div_ceil(8)) }
}

impl Pool {
    pub fn new(limit: fn() -> usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default() })
    }

    pub fn limit(&self) -> usize {
        (self.limit)()
    }

    /// Returns a slot, or else the place in the queue at which one will arrive.
    pub fn take(self: &Arc<Self>, share: &Share) -> Result<Slot, oneshot::Receiver<Slot>> {
        let limit = self.limit();
        let mut state = self.state.lock();
        if may_take(share.0.load(Relaxed), state.busy, limit) {
            return Ok(self.grant(&mut state, share.clone()));
        }
        let (sender, receiver) = oneshot::channel();
        match state.queues.iter_mut().find(|(waiting, _)| Arc::ptr_eq(&waiting.0, &share.0)) {
            Some((_, requests)) => {
                requests.retain(|request| !request.is_closed());
                requests.push_back(sender);
            }
            None => state.queues.push_back((share.clone(), [sender].into())),
        }
        Err(receiver)
    }

    fn grant(self: &Arc<Self>, state: &mut State, share: Share) -> Slot {
        state.busy += 1;
        share.0.fetch_add(1, Relaxed);
        Slot { pool: self.clone(), share }
    }

    /// Frees a slot, and serves the waiting parties that are using the fewest sockets.
    fn release(self: &Arc<Self>, share: &Share) {
        let mut granted = Vec::new();
        let mut state = self.state.lock();
        state.busy -= 1;
        share.0.fetch_sub(1, Relaxed);
        while let Some((held, place)) = state.queues.iter().map(|(share, _)| share.0.load(Relaxed)).zip(0..).min()
            && may_take(held, state.busy, self.limit())
            && let Some((share, mut requests)) = state.queues.remove(place)
        {
            if let Some(request) = std::iter::from_fn(|| requests.pop_front()).find(|request| !request.is_closed()) {
                granted.push((request, self.grant(&mut state, share.clone())));
            }
            if !requests.is_empty() {
                state.queues.push_back((share, requests));
            }
        }
        // A slot whose request has just gone is dropped, which takes the lock again.
        drop(state);
        for (request, slot) in granted {
            let _ = request.send(slot);
        }
    }

    /// Closes every idle socket, to give its file descriptor back.
    pub fn close_idle(&self) {
        self.state.lock().idle.clear();
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_PERIOD).await;
            let now = Instant::now();
            let mut state = self.state.lock();
            state.idle.retain(|idle| now < idle.until);
            if state.idle.is_empty() {
                state.is_swept = false;
                return;
            }
        }
    }
}

impl Slot {
    /// Returns an idle connection that is safe to reuse.
    pub fn reuse(&self, destination: &Destination) -> Option<Box<dyn Stream>> {
        loop {
            let idle = {
                let all = &mut self.pool.state.lock().idle;
                all.remove(all.iter().rposition(|idle| idle.destination == *destination)?)?
            };
            if Instant::now() < idle.until && idle.stream.is_quiet() {
                return Some(idle.stream);
            }
        }
    }

    /// Closes as many idle sockets as a new one needs to stay within the limit.
    pub fn make_room(&self) {
        let limit = self.pool.limit();
        let mut state = self.pool.state.lock();
        while state.busy + state.idle.len() > limit && state.idle.pop_front().is_some() {}
    }

    /// Frees the slot, and offers its connection for reuse within `time`.
    pub fn keep(self, destination: Destination, stream: Box<dyn Stream>, time: Duration) {
        let mut state = self.pool.state.lock();
        state.idle.push_back(Idle { destination, stream, until: Instant::now() + time });
        if !std::mem::replace(&mut state.is_swept, true) {
            tokio::spawn(self.pool.clone().sweep());
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.release(&self.share);
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::model::origin::{Allowed, Origin};

    fn take_all(pool: &Arc<Pool>, share: &Share) -> Vec<Slot> {
        std::iter::from_fn(|| pool.take(share).ok()).collect()
    }

    #[test]
    fn the_usual_limit_on_files_fits_all_of_a_run_s_bodies_and_leaves_room_for_other_runs() {
        let pool = Pool::new(|| sockets_for(1024));
        let held = Vec::from_iter((0..100).map(|_| take_all(&pool, &Share::default())));
        assert!(held[0].len() >= 256 && held[1].len() >= 32 && !held[50].is_empty());
        assert_eq!(held.iter().map(Vec::len).sum::<usize>(), 384);
    }

    #[test]
    fn a_free_socket_goes_to_the_party_that_has_the_fewest() {
        let (pool, greedy) = (Pool::new(|| 8), Share::default());
        let mut hoard = take_all(&pool, &greedy);
        let mut more = pool.take(&greedy).err().unwrap();
        let _others = Vec::from_iter(std::iter::from_fn(|| pool.take(&Share::default()).ok()));
        let mut first = pool.take(&Share::default()).err().unwrap();
        hoard.pop();
        let slot = first.try_recv();
        assert!(slot.is_ok() && more.try_recv().is_err());
        hoard.clear();
        assert!(more.try_recv().is_ok());
    }

    #[tokio::test]
    async fn an_idle_socket_is_reused_unless_it_is_closed_old_or_in_the_way() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let origin = Origin::parse(&format!("http://{address}")).unwrap();
        let destination = Destination { origin, allowed: Allowed::ByName };
        let pool = Pool::new(|| 1);
        let slot = || pool.take(&Share::default()).ok().unwrap();
        let keep = async |seconds| {
            let stream = TcpStream::connect(address).await.unwrap();
            let witness = std::net::TcpStream::from(rustix::io::dup(&stream).unwrap());
            slot().keep(destination.clone(), Box::new(stream), Duration::from_secs(seconds));
            (listener.accept().await.unwrap().0, witness)
        };

        let _open = keep(600).await;
        assert!(slot().reuse(&Destination { allowed: Allowed::ByWildcard, ..destination.clone() }).is_none());
        assert!(slot().reuse(&destination).is_some());

        let _expired = keep(0).await;
        assert!(slot().reuse(&destination).is_none());

        let _evicted = keep(600).await;
        slot().make_room();
        assert!(slot().reuse(&destination).is_none());

        // The runtime gets no turn between the close and the reuse, as on a busy host.
        let (closed, witness) = keep(600).await;
        drop(closed);
        while witness.peek(&mut [0]).is_err() {}
        assert!(slot().reuse(&destination).is_none());
    }
}
