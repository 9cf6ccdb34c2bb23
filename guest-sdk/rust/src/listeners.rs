//! Answers asks in the background. Each type has a listener, which is a future that is polled beside the handler's.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::stepwell::task::operations::{self, Event, Outcome};
use crate::runtime::Operation;
use crate::watched::Watched;
use crate::{Failure, Result, attempts, cancel, events, json};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Listening,
    /// It ends once it has given the answer that is under way, if there is one.
    Closing,
}

thread_local! {
    /// The phase of each listener that has not ended, by its type.
    static PHASES: Watched<BTreeMap<String, Phase>> = const { Watched::new(BTreeMap::new()) };
    /// The listeners, oldest first. They are not dropped when the handler returns, so the host can warn of an answer's
    /// pending operations.
    static FUTURES: RefCell<Vec<LocalBoxFuture<'static, Result<()>>>> = const { RefCell::new(Vec::new()) };
    /// Whether a listener has not had its first poll.
    static HAS_NEW: Cell<bool> = const { Cell::new(false) };
    static IS_POLLING: Cell<bool> = const { Cell::new(false) };
}

pub fn add<P, R>(event_type: String, answer: impl AsyncFnMut(P) -> Result<R> + 'static) -> Result<()>
where
    P: DeserializeOwned + 'static,
    R: Serialize + 'static,
{
    if phase_of(&event_type).is_some() {
        let message =
            format!("asks of the type {event_type:?} have an answer already; call `on_ask` once for each type");
        return Err(Failure::permanent("invalid-option", message));
    }
    let wait = begin_wait(&event_type)?;
    PHASES.with(|phases| phases.update(|phases| phases.insert(event_type.clone(), Phase::Listening)));
    let listener = async move {
        listen(&event_type, wait, answer).await?;
        PHASES.with(|phases| phases.update(|phases| phases.remove(&event_type)));
        Ok(())
    };
    FUTURES.with_borrow_mut(|futures| futures.push(Box::pin(listener)));
    HAS_NEW.set(true);
    Ok(())
}

pub async fn finish() -> Result<()> {
    if attempts::in_body() {
        return Err(Failure::permanent("in-body", "a step's body cannot call `finish_asks`; call it in handler code"));
    }
    if IS_POLLING.get() {
        let message = "an answer cannot call `finish_asks`, which would wait for that answer; call it in the handler";
        return Err(Failure::permanent("invalid-option", message));
    }
    close_all();
    let have_ended = |phases: &BTreeMap<_, _>| phases.values().all(|&phase| phase == Phase::Listening);
    poll_fn(|context| PHASES.with(|phases| phases.poll_until(context, have_ended))).await;
    Ok(())
}

/// Closes the listeners, and returns whether there are any.
pub fn close_all() -> bool {
    PHASES.with(|phases| {
        phases.update(|phases| {
            for phase in phases.values_mut() {
                *phase = Phase::Closing;
            }
            !phases.is_empty()
        })
    })
}

fn phase_of(event_type: &str) -> Option<Phase> {
    PHASES.with(|phases| phases.read(|phases| phases.get(event_type).copied()))
}

/// Runs the handler with the listeners beside it. A listener's failure takes the place of the handler's output.
pub async fn beside<T>(handler: impl Future<Output = Result<T>>) -> Result<T> {
    let mut handler = pin!(handler);
    poll_fn(|context| {
        // The listeners go first, so an event that has been delivered reaches its answer before the handler can end.
        poll_all(context)?;
        let output = handler.as_mut().poll(context);
        if HAS_NEW.take() {
            context.waker().wake_by_ref();
        }
        output
    })
    .await
}

fn poll_all(context: &mut Context) -> Result<()> {
    // An answer may add a listener, so the list cannot stay borrowed.
    let mut futures = FUTURES.take();
    let mut outcome = Ok(());
    IS_POLLING.set(true);
    futures.retain_mut(|future| {
        if outcome.is_err() {
            return true;
        }
        future.poll_unpin(context).map(|ended| outcome = ended).is_pending()
    });
    IS_POLLING.set(false);
    futures.append(&mut FUTURES.take());
    FUTURES.set(futures);
    outcome
}

fn begin_wait(event_type: &str) -> Result<Operation> {
    Operation::new(operations::wait_for_event(event_type, event_type, None, &Some(r#"{"answers":true}"#.into())))
}

async fn listen<P: DeserializeOwned, R: Serialize>(
    event_type: &str,
    mut wait: Operation,
    mut answer: impl AsyncFnMut(P) -> Result<R>,
) -> Result<()> {
    while let Some(event) = next_event(event_type, wait).await? {
        let outcome = match serde_json::from_str(&event.payload) {
            Ok(payload) => answer(payload).await.and_then(|reply| json::encode("the reply", &reply)),
            Err(error) => Err(events::unfit(&event, &error)),
        };
        match outcome {
            Err(failure) if failure.is_a_bug() => return Err(failure),
            outcome => operations::answer(&event.id, outcome.map_err(Failure::for_host).as_deref(), &None)
                .map_err(Failure::from_host)?,
        }
        if phase_of(event_type) != Some(Phase::Listening) {
            break;
        }
        wait = begin_wait(event_type)?;
    }
    Ok(())
}

/// Returns `None`, having abandoned the wait, if the listener is closed first.
async fn next_event(event_type: &str, mut wait: Operation) -> Result<Option<Event>> {
    let is_closed = |phases: &BTreeMap<String, Phase>| phases[event_type] != Phase::Listening;
    poll_fn(|context| match wait.poll_unpin(context) {
        Poll::Ready(Ok(Outcome::Events(mut events))) => Poll::Ready(Ok(events.pop())),
        Poll::Ready(Ok(_)) => unreachable!("a wait gives events"),
        Poll::Ready(Err(failure)) if failure.code() == cancel::CODE => Poll::Ready(Ok(None)),
        Poll::Ready(Err(failure)) => Poll::Ready(Err(failure)),
        Poll::Pending => PHASES.with(|phases| phases.poll_until(context, is_closed)).map(|()| Ok(None)),
    })
    .await
}
