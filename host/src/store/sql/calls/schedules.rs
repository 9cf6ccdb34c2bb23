//! [`ScheduleStore`], as SQL statements.

use async_trait::async_trait;

use super::{SHORT, change, one};
use crate::model::schedule::ScheduleRow;
use crate::store::sql::value::Value;
use crate::store::sql::{Backend, Statement, columns, sql, text};
use crate::store::{Existence, Result, ScheduleStore, ScheduleWrite};

#[async_trait]
impl<B: Backend> ScheduleStore for B {
    async fn put_schedule(&self, schedule: ScheduleRow) -> Result<ScheduleWrite> {
        let ScheduleRow { namespace, name, revision, due, .. } = &schedule;
        assert!(*revision > 0, "a schedule's revisions count from 1");
        let add = sql!(ADD_SCHEDULE, namespace, name, *revision, *due, Value::encoded(&schedule));
        change(self, if *revision == 1 { add } else { Statement::new(text::CHANGE_SCHEDULE, add.values) })
            .await
            .map(Into::into)
    }

    async fn schedule(&self, namespace: &str, name: &str) -> Result<Option<ScheduleRow>> {
        one(self, sql!(SCHEDULE, namespace, name), columns::schedule).await
    }

    async fn schedules(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<ScheduleRow>> {
        self.select(sql!(SCHEDULES, namespace, after, limit), SHORT, columns::schedule).await
    }

    async fn due_schedules(&self, limit: usize) -> Result<Vec<ScheduleRow>> {
        self.select(sql!(DUE_SCHEDULES, limit), SHORT, columns::schedule).await
    }

    async fn delete_schedule(&self, namespace: &str, name: &str) -> Result<Existence> {
        change(self, sql!(DELETE_SCHEDULE, namespace, name)).await.map(Into::into)
    }
}
