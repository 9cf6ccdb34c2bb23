//! Decides the order in which concurrent requests get their replies, and lists the orders to try.
//!
//! Each reply is held until the host has nothing else to do, and then one is released. No virtual time passes meanwhile,
//! so a handler reads the same clock in every order.

use std::collections::VecDeque;

use parking_lot::Mutex;
use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use tokio::sync::oneshot;

/// The most orders of one scenario, the first included. Five concurrent requests have this many.
const MOST_ORDERS: usize = 120;

/// Says which reply is released whenever several are held. A choice counts from the oldest of them, which is 0.
#[derive(Default)]
pub struct Order {
    choices: VecDeque<usize>,
    afterwards: Afterwards,
}

#[derive(Default)]
enum Afterwards {
    #[default]
    Oldest,
    Newest,
    Drawn(Box<ChaCha20Rng>),
}

impl Order {
    /// Makes those choices, and then releases replies in the order of their requests.
    pub fn starting_with(choices: Vec<usize>) -> Self {
        Self { choices: choices.into(), afterwards: Afterwards::Oldest }
    }

    fn choose(&mut self, among: usize) -> usize {
        match (self.choices.pop_front(), &mut self.afterwards) {
            (Some(choice), _) => choice.min(among - 1),
            (None, Afterwards::Oldest) => 0,
            (None, Afterwards::Newest) => among - 1,
            (None, Afterwards::Drawn(random)) => random.random_range(..among),
        }
    }
}

/// A reply that was released.
#[derive(Clone, Copy)]
pub struct Release {
    /// Counts the execution's requests from 0.
    pub request: usize,
    pub choice: usize,
    /// How many replies were held, this one included.
    pub among: usize,
}

/// Returns the choices of the [`Order`] that gave these releases.
pub fn choices(releases: &[Release]) -> Vec<usize> {
    releases.iter().filter(|release| release.among > 1).map(|release| release.choice).collect()
}

pub struct HeldReplies(Mutex<State>);

struct State {
    order: Order,
    /// Oldest first.
    held: Vec<(usize, oneshot::Sender<()>)>,
    releases: Vec<Release>,
}

impl HeldReplies {
    pub fn new(order: Order) -> Self {
        Self(Mutex::new(State { order, held: Vec::new(), releases: Vec::new() }))
    }

    /// Waits until the reply to that request is released.
    pub async fn hold(&self, request: usize) {
        let (release, released) = oneshot::channel();
        self.0.lock().held.push((request, release));
        released.await.expect("a reply that is awaited stays held until its release");
    }

    pub fn release_one(&self) {
        let State { order, held, releases } = &mut *self.0.lock();
        // The request of a stopped attempt, or of a host that has crashed, no longer waits.
        held.retain(|(_, release)| !release.is_closed());
        let among = held.len();
        let choice = match among {
            0 => return,
            1 => 0,
            _ => order.choose(among),
        };
        let (request, release) = held.remove(choice);
        releases.push(Release { request, choice, among });
        let _ = release.send(());
    }

    pub fn releases(&self) -> Vec<Release> {
        self.0.lock().releases.clone()
    }
}

/// Gives each order once. If there are too many, it gives the reverse of the first, and then random ones.
#[derive(Default)]
pub struct OrderSearch {
    /// Choices with which no order so far has begun.
    untried: VecDeque<Vec<usize>>,
    given: usize,
    /// How many choices of the latest order were set beforehand. Their alternatives are already known.
    fixed: usize,
}

impl OrderSearch {
    /// Takes the releases of the latest execution, and returns the order for the next.
    pub fn after(&mut self, releases: &[Release]) -> Option<Order> {
        let made = &choices(releases);
        let forks = releases.iter().filter(|release| release.among > 1).enumerate().skip(self.fixed);
        let alternatives = forks.flat_map(|(depth, release)| {
            let others = (0..release.among).rev().filter(|&other| other != release.choice);
            others.map(move |other| [&made[..depth], &[other]].concat())
        });
        let room = MOST_ORDERS - 1 - self.given - self.untried.len();
        self.untried.extend(alternatives.take(room));
        let choices = self.untried.pop_front()?;
        self.fixed = choices.len();
        self.given += 1;
        let afterwards = match self.given {
            1 => Afterwards::Newest,
            number => Afterwards::Drawn(ChaCha20Rng::seed_from_u64(number as u64).into()),
        };
        Some(Order { choices: choices.into(), afterwards })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use futures::FutureExt;

    use super::*;

    /// Returns the orders in which the search answers that many concurrent requests.
    fn orders_of(requests: usize) -> Vec<Vec<usize>> {
        let mut search = OrderSearch::default();
        let mut orders = Vec::new();
        let mut next = Some(Order::default());
        while let Some(order) = next {
            let replies = HeldReplies::new(order);
            let mut waiting: Vec<_> = (0..requests).map(|request| Box::pin(replies.hold(request))).collect();
            assert!(waiting.iter_mut().all(|reply| reply.now_or_never().is_none()));
            (0..requests).for_each(|_| replies.release_one());
            orders.push(replies.releases().iter().map(|release| release.request).collect());
            next = search.after(&replies.releases());
        }
        orders
    }

    #[test]
    fn each_order_is_tried_once_up_to_the_limit_and_the_reverse_comes_second() {
        for (requests, wanted) in [(1, 1), (2, 2), (3, 6), (5, 120), (30, MOST_ORDERS)] {
            let orders = orders_of(requests);
            assert_eq!((orders.len(), BTreeSet::from_iter(&orders).len()), (wanted, wanted));
            assert_eq!(orders[0], Vec::from_iter(0..requests));
            assert!(requests == 1 || orders[1] == Vec::from_iter((0..requests).rev()));
        }
    }
}
