//! `stepwell:task`: passes the guest's calls to its run.

use serde::{Deserialize, Serialize};

use super::bindings::stepwell::task::{context, operations, types};
use super::guest::Guest;
use crate::model::Operation;
use crate::model::facts::Progress;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::check_name;
use crate::model::options::refuse_options;
use crate::model::secret::check_secret_name;
use crate::model::time::Timestamp;
use crate::model::work::{Event, Outcome, Report, Request};

type Begun = Result<Operation, types::Failure>;
type Reported = Result<(), types::Failure>;

impl Guest {
    fn begin(&mut self, name: String, request: Request) -> Begun {
        Ok(self.launch.session.begin(name, request)?)
    }

    fn begin_plain(&mut self, name: String, request: Request, options: Option<String>) -> Begun {
        refuse_options(options).map_err(Failure::from)?;
        self.begin(name, request)
    }

    fn report_plain(&mut self, report: Report, options: Option<String>) -> Reported {
        Ok(refuse_options(options).and_then(|()| self.launch.session.report(report)).map_err(Failure::from)?)
    }
}

impl types::Host for Guest {}

impl operations::Host for Guest {
    fn step(&mut self, name: String, options: Option<String>) -> Begun {
        self.begin(name, Request::Step { options })
    }

    fn call(&mut self, task: String, input: String, options: Option<String>) -> Begun {
        self.begin(task, Request::Call { input, options })
    }

    fn wait_for_event(
        &mut self,
        name: String,
        event_type: String,
        timeout_ms: Option<u64>,
        options: Option<String>,
    ) -> Begun {
        self.begin(name, Request::Wait { event_type, timeout_ms, options })
    }

    fn take_events(&mut self, name: String, event_type: String, limit: Option<u32>, options: Option<String>) -> Begun {
        self.begin(name, Request::Take { event_type, limit, options })
    }

    fn sleep(&mut self, name: String, duration_ms: u64, options: Option<String>) -> Begun {
        self.begin_plain(name, Request::Sleep { duration_ms }, options)
    }

    fn sleep_until(&mut self, name: String, time: u64, options: Option<String>) -> Begun {
        self.begin_plain(name, Request::SleepUntil { time: Timestamp::from_millis(time) }, options)
    }

    fn publish(&mut self, topic: String, payload: String, options: Option<String>) -> Begun {
        self.begin_plain(topic, Request::Publish { payload }, options)
    }

    fn start_child(&mut self, name: String, handler: String, input: String, options: Option<String>) -> Begun {
        self.begin(name, Request::StartChild { handler, input, options })
    }

    fn await_child(&mut self, name: String, run: String, options: Option<String>) -> Begun {
        self.begin_plain(name, Request::AwaitChild { run }, options)
    }

    fn cancel_child(&mut self, name: String, run: String, options: Option<String>) -> Begun {
        self.begin_plain(name, Request::CancelChild { run }, options)
    }

    fn send_event(
        &mut self,
        name: String,
        run: String,
        event_type: String,
        payload: String,
        options: Option<String>,
    ) -> Begun {
        self.begin(name, Request::Send { run, event_type, payload, options })
    }

    fn ask(
        &mut self,
        name: String,
        run: String,
        event_type: String,
        payload: String,
        options: Option<String>,
    ) -> Begun {
        self.begin(name, Request::Ask { run, event_type, payload, options })
    }

    fn get_state(&mut self, name: String, run: String, options: Option<String>) -> Begun {
        self.begin_plain(name, Request::GetState { run }, options)
    }

    fn create_link(&mut self, name: String, run: String, options: Option<String>) -> Begun {
        self.begin(name, Request::CreateLink { run, options })
    }

    fn answer(&mut self, event: String, outcome: Result<String, types::Failure>, options: Option<String>) -> Reported {
        refuse_options(options).map_err(Failure::from)?;
        Ok(self.launch.session.answer(&event, outcome.map_err(Into::into))?)
    }

    fn create_hook(&mut self, name: String, event_type: String, options: Option<String>) -> Begun {
        self.begin(name, Request::CreateHook { event_type, options })
    }

    async fn continue_as_new(&mut self, input: String, options: Option<String>) -> wasmtime::Result<types::Failure> {
        self.output.flush();
        Ok(self.launch.session.continue_as_new(&input, options).await?.into())
    }

    async fn next(&mut self) -> wasmtime::Result<Result<operations::Progress, types::Failure>> {
        Ok(self.ask_for_work(false).await?.map(Into::into).map_err(Into::into))
    }

    async fn complete(&mut self, step: Operation, outcome: Result<String, types::Failure>) -> wasmtime::Result<()> {
        self.complete_attempt(step, outcome.map_err(Into::into)).await
    }

    fn abandon(&mut self, loser: Operation) {
        self.abandon_operation(loser);
    }

    async fn patched(&mut self, name: String) -> wasmtime::Result<Result<bool, types::Failure>> {
        Ok(self.launch.session.patched(&name).await?.map_err(Into::into))
    }
}

impl context::Host for Guest {
    fn info(&mut self) -> String {
        let launch = &self.launch;
        serde_json::json!({ "id": launch.id, "handler": launch.version.handler, "namespace": launch.namespace, "parent": launch.parent })
            .to_string()
    }

    fn config(&mut self, key: String) -> Option<String> {
        self.launch.version.deployment.config.get(&key).cloned()
    }

    fn config_keys(&mut self) -> Vec<String> {
        self.launch.version.deployment.config.keys().cloned().collect()
    }

    async fn secret(&mut self, name: String) -> Result<String, types::Failure> {
        let denied = |message: String| Err(Failure::permanent(code::SECRET_DENIED, message).into());
        if !self.in_body() {
            return denied(
                "handler code cannot read a secret, since it may change before a replay; read it inside a step".into(),
            );
        }
        check_secret_name(&name).map_err(Failure::from)?;
        let handler = &self.launch.version.handler;
        match self.launch.session.secret(&name).await? {
            Some(open) if open.secret.readers.contains(handler) => Ok(open.value),
            _ => denied(format!(
                "there is no secret {name:?} that {handler:?} may read; use `stepwell secret set {name} --reader {handler}`"
            )),
        }
    }

    fn http_failure(&mut self, authority: String) -> Option<types::Failure> {
        Guest::http_failure(self, &authority).map(Into::into)
    }

    fn decode_reply(&mut self, reply: u64) {
        if let Some(traffic) = self.traffic() {
            traffic.decode_reply(reply);
        }
    }

    fn report_status(&mut self, message: String, options: Option<String>) -> Reported {
        self.report_plain(Report::Status(message), options)
    }

    fn report_progress(
        &mut self,
        stage: String,
        current: Option<u64>,
        total: Option<u64>,
        options: Option<String>,
    ) -> Reported {
        self.report_plain(Report::Progress(Progress { stage, current, total }), options)
    }

    fn report_usage(&mut self, metric: String, amount: f64, options: Option<String>) -> Reported {
        Ok(self.launch.session.report(Report::Usage { metric, amount, options }).map_err(Failure::from)?)
    }

    fn set_label(&mut self, name: String, value: Option<String>, options: Option<String>) -> Reported {
        refuse_options(options).map_err(Failure::from)?;
        Ok(self.launch.session.set_label(name, value)?)
    }

    fn set_state(&mut self, key: String, value: Option<String>, options: Option<String>) -> Reported {
        refuse_options(options).map_err(Failure::from)?;
        Ok(self.launch.session.set_state(key, value.as_deref())?)
    }

    async fn emit(&mut self, chunk: String, options: Option<String>) -> Reported {
        Ok(self.launch.session.emit(&chunk, options).await.map_err(Failure::from)?)
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct FailureExtra {
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
}

/// A failure is never refused, since it may be all that is known of what went wrong.
impl From<types::Failure> for Failure {
    fn from(failure: types::Failure) -> Self {
        let extra = failure.extra.map_or_else(FailureExtra::default, |text| {
            serde_json::from_str(&text)
                .unwrap_or_else(|_| FailureExtra { details: Some(Json::of(&text)), ..Default::default() })
        });
        let code = if check_name("", &failure.code).is_ok() { &failure.code } else { "error" };
        let kept = Self::permanent(code, failure.message).with_details(extra.details).with_stack(extra.stack);
        Self { retryable: failure.retryable, retry_after_ms: extra.retry_after_ms, ..kept }
    }
}

impl From<Failure> for types::Failure {
    fn from(failure: Failure) -> Self {
        let Failure { code, message, retryable, details, stack, retry_after_ms } = failure;
        let extra = FailureExtra { details, stack, retry_after_ms };
        let extra = (extra != FailureExtra::default()).then(|| Json::of(&extra).as_str().into());
        Self { code, message, retryable, extra }
    }
}

impl From<Outcome> for operations::Outcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Value(value) => Self::Value(value.as_str().into()),
            Outcome::Events(events) => Self::Events(events.into_iter().map(Into::into).collect()),
            Outcome::Failed(failure) => Self::Failed(failure.into()),
        }
    }
}

impl From<Event> for types::Event {
    fn from(Event { id, event_type, payload, accepted_at, .. }: Event) -> Self {
        Self { id, event_type, payload: payload.as_str().into(), accepted_at: accepted_at.millis(), extra: None }
    }
}
