//! A store with something in front of it, which stages crashes and faults.

use super::*;

#[async_trait]
pub trait Interceptor: Send + Sync + 'static {
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> Result<Vec<Verdict>>;

    /// Comes before and after every other call.
    async fn around(&self) -> Result<()> {
        Ok(())
    }
}

pub struct Intercepted<H> {
    pub store: Arc<dyn Store>,
    pub hook: Arc<H>,
}

macro_rules! pass_on {
    ($($name:ident($($argument:ident: [$($type:tt)*]),*) -> $result:ty;)*) => {
        #[async_trait]
        impl<H: Interceptor> Store for Intercepted<H> {
            async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<Verdict>> {
                self.hook.commit(&*self.store, groups).await
            }

            fn peers(&self) -> Option<Arc<dyn Peers>> {
                self.store.peers()
            }

            $(async fn $name(&self, $($argument: $($type)*),*) -> Result<$result> {
                self.hook.around().await?;
                let value = self.store.$name($($argument),*).await?;
                self.hook.around().await.map(|()| value)
            })*
        }
    };
}

// The brackets pass each type on as tokens, in which `async_trait` can find the lifetimes.
pass_on! {
    run(run: [RunKey]) -> Option<RunRow>;
    find_run(namespace: [&str], id: [&str]) -> Option<RunRow>;
    runs(selection: [Selection], limit: [usize]) -> Vec<RunRow>;
    open_runs(namespace: [&str], handler: [&str], after: [(u32, RunKey)], except: [u32], limit: [usize]) -> Vec<(u32, RunKey)>;
    set_current_version(namespace: [&str], handler: [&str], number: [u32]) -> ();
    versions(namespace: [&str], handler: [&str], before: [u32], limit: [usize]) -> Vec<(Version, u64)>;
    last_run_key() -> RunKey;
    all_runs(after: [RunKey], limit: [usize]) -> Vec<RunRow>;
    first_due() -> Vec<(String, String, Timestamp)>;
    due_runs(namespace: [&str], handler: [&str], after: [(Timestamp, RunKey)], limit: [usize]) -> Vec<(Timestamp, RunKey, HostNumber)>;
    current_version(namespace: [&str], handler: [&str]) -> Option<u32>;
    segments(run: [RunKey], after: [Seq], bytes: [usize]) -> Vec<StoredSegment>;
    waits(run: [RunKey], event_type: [Option<&str>], limit: [usize]) -> Vec<Wait>;
    prompts(asking: [Asking], limit: [usize], bytes: [usize]) -> Vec<(RunKey, Wait)>;
    put_relay(relay: [RelayRow]) -> ();
    relays() -> Vec<RelayRow>;
    backlog(relay: [&str], after: [RunKey], limit: [usize]) -> Vec<(RunKey, u64)>;
    arrears(relay: [&str], latest: [usize]) -> Arrears;
    delete_relay(name: [&str]) -> bool;
    child(run: [RunKey], id: [&str]) -> Option<ChildRow>;
    ended_children(run: [RunKey], after: [Seq]) -> Vec<ChildRow>;
    chores(limit: [usize]) -> Vec<Chore>;
    key_use(namespace: [&str], key: [&str]) -> (Vec<u32>, Option<RunKey>);
    hook(digest: [[u8; 32]]) -> Option<(RunKey, HookRow)>;
    put_schedule(schedule: [ScheduleRow]) -> bool;
    schedule(namespace: [&str], name: [&str]) -> Option<ScheduleRow>;
    schedules(namespace: [&str], after: [&str], limit: [usize]) -> Vec<ScheduleRow>;
    due_schedules(limit: [usize]) -> Vec<ScheduleRow>;
    delete_schedule(namespace: [&str], name: [&str]) -> bool;
    events(run: [RunKey], after: [Seq], limit: [usize]) -> Vec<EventRow>;
    unread_events(run: [RunKey], event_type: [&str], after: [Seq], limit: [usize]) -> Vec<EventRow>;
    event_with_key(run: [RunKey], key: [&str]) -> Option<EventRow>;
    event_types(run: [RunKey], after: [Seq]) -> Vec<String>;
    put_component(namespace: [&str], digest: [&str], wasm: [bytes::Bytes]) -> ();
    has_component(namespace: [&str], digest: [&str]) -> bool;
    component(namespace: [&str], digest: [&str]) -> Option<Vec<u8>>;
    add_version(namespace: [&str], version: [&Version]) -> bool;
    version(namespace: [&str], handler: [&str], number: [Option<u32>]) -> Option<Version>;
    put_secret(namespace: [&str], secret: [SealedSecret]) -> ();
    secret(namespace: [&str], name: [&str]) -> Option<SealedSecret>;
    secrets(namespace: [&str], after: [&str], limit: [usize]) -> Vec<SealedSecret>;
    delete_secret(namespace: [&str], name: [&str]) -> bool;
    handlers(namespace: [&str], after: [&str], limit: [usize]) -> Vec<Version>;
    components() -> Vec<(String, String)>;
    add_token(digest: [[u8; 32]], token: [Token]) -> bool;
    token(digest: [[u8; 32]]) -> Option<Token>;
    tokens(namespace: [&str], after: [&str], limit: [usize]) -> Vec<Token>;
    has_tokens() -> bool;
    revoke_token(namespace: [&str], name: [&str], at: [Timestamp]) -> bool;
    reclaim() -> bool;
    faults() -> Vec<String>;
    backup() -> Option<std::fs::File>;
}
