//! Something that the tasks concerned with one run share, for as long as any of them holds it.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::rows::RunKey;

type Table<T> = Arc<Mutex<HashMap<RunKey, (Arc<T>, usize)>>>;

#[derive(Default)]
pub struct Registry<T>(Table<T>);

pub struct Handle<T> {
    table: Table<T>,
    run: RunKey,
    value: Arc<T>,
}

impl<T: Default> Registry<T> {
    pub fn hold(&self, run: RunKey) -> Handle<T> {
        let mut table = self.0.lock();
        let (value, holders) = table.entry(run).or_default();
        *holders += 1;
        Handle { table: self.0.clone(), run, value: value.clone() }
    }

    pub fn peek(&self, run: RunKey) -> Option<Arc<T>> {
        self.0.lock().get(&run).map(|(value, _)| value.clone())
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        if let Some((_, holders)) = table.get_mut(&self.run) {
            *holders -= 1;
            if *holders == 0 {
                table.remove(&self.run);
            }
        }
    }
}
